"""Everything that a person can do on the screen. The bindings, footer, help, palette and manual come from here."""

import difflib
import re
from collections.abc import Mapping
from dataclasses import dataclass

from devspace.supervisor.system.errors import DevspaceError


@dataclass(frozen=True)
class Command:
    name: str
    """Its name under [screen.keys]."""
    key: str
    """Its default keys, separated by spaces. Empty: it is in the palette only."""
    summary: str
    in_palette: bool = True


GROUPS = {
    "Workers": (
        Command("spawn", "n", "Spawn a worker on a task that you type"),
        Command("start_task", "N", "Start the selected ready task now"),
        Command("attach", "enter", "Attach to the worker's pane; Ctrl-q comes back"),
        Command("message", "m", "Send the worker a message"),
        Command("approve", "a", "Approve an external task, or review a diff"),
        Command("reject", "x", "Reject an external task, or send a diff back"),
        Command("resume", "r", "Resume a paused task, or retry a failed one"),
        Command("retry", "R", "Save the task's work and start it afresh"),
        Command("carry_on", "c", "Carry on with a failed task from where it stopped"),
        Command("kill", "k", "Kill the worker, saving its work"),
        Command("restore", "u", "Restore a killed worker's work"),
        Command("editor", "e", "Open the worktree or ledger in your editor"),
        Command("shell", "o", "Open a shell in the worktree"),
        Command("spawn_with_model", "", "Spawn a worker on a model that you name"),
    ),
    "Sprints": (
        Command("plan", "p", "Plan: split a goal into a ledger of tasks"),
        Command("start", "s", "Start or pause the sprint"),
        Command("more_workers", "+ =", "Run one more worker at once"),
        Command("fewer_workers", "-", "Run one fewer worker at once"),
        Command("ship", "S", "Ship the sprint"),
        Command("open_ledger", "", "Open a ledger by its path"),
        Command("edit_ledger", "", "Edit the sprint's ledger"),
        Command("retry_failed", "", "Retry the sprint's failed tasks"),
        Command("report", "", "Report on the sprint"),
    ),
    "Looking": (
        Command("up", "up", "Select the task above", in_palette=False),
        Command("down", "down", "Select the task below", in_palette=False),
        Command("page_up", "shift+up", "Select the task a page above", in_palette=False),
        Command("page_down", "shift+down", "Select the task a page below", in_palette=False),
        Command("first", "home", "Select the first task", in_palette=False),
        Command("last", "end", "Select the last task", in_palette=False),
        Command("filter", "/", "Filter the tasks"),
        Command("next_tab", "tab right", "Show the next tab", in_palette=False),
        Command("previous_tab", "shift+tab left", "Show the previous tab", in_palette=False),
        Command("diff", "d", "Show the diff, or the pane again"),
        Command("graph", "g", "Show the task graph, or the pane again"),
        Command("zoom", "z", "Zoom the tab; the arrows then scroll it"),
        Command("scroll_up", "pageup", "Scroll the tab up", in_palette=False),
        Command("scroll_down", "pagedown space", "Scroll the tab down", in_palette=False),
        Command("previous_file", "[", "Go to the diff's previous file", in_palette=False),
        Command("next_file", "]", "Go to the diff's next file", in_palette=False),
        Command("back", "escape", "Leave the zoom, the filter or the tab", in_palette=False),
        Command("spend", "$", "Explain the spend"),
        Command("log", "l", "Show the log of all tasks"),
        Command("queue", "", "Show every lock and its queue"),
    ),
    "devspace": (
        Command("help", "?", "Show the keys"),
        Command("palette", "ctrl+p :", "Open the command palette", in_palette=False),
        Command("theme", "t", "Switch between the dark and light themes"),
        Command("init", "", "Init: write devspace.toml for this project"),
        Command("doctor", "", "Doctor: check the set-up"),
        Command("clean", "", "Clean: delete what is kept for ended tasks"),
        Command("stop", "", "Stop: pause every worker and end the supervisor"),
        Command("other_command", "", "Run any other devspace command, such as login"),
        Command("suspend", "ctrl+z", "Suspend the screen; the workers carry on"),
        Command("quit", "q ctrl+c", "Quit"),
    ),
}
COMMANDS = {command.name: command for group in GROUPS.values() for command in group}

_NAMED = "enter|escape|tab|space|backspace|delete|insert|up|down|left|right|home|end|pageup|pagedown|comma|f\\d\\d?"
_KEY = re.compile(rf"[^,]|(?:(?:ctrl|alt|shift|super)\+)*(?:{_NAMED}|[a-z0-9])")
_LABELS = {"escape": "Esc", "pageup": "PgUp", "pagedown": "PgDn", "up": "↑", "down": "↓", "left": "←", "right": "→"}


class Keymap:
    """Each command's keys, after the user's changes. A key given to one command is taken from its default owner."""

    def __init__(self, changes: Mapping[str, str]) -> None:
        owners: dict[str, str] = {}
        for name, keys in changes.items():
            if name not in COMMANDS:
                nearest = difflib.get_close_matches(name, COMMANDS, 1)
                hint = f"Did you mean {nearest[0]}?" if nearest else f"The names are: {', '.join(COMMANDS)}"
                raise DevspaceError(f"screen.keys.{name} is not a command of the screen.", hint)
            for key in keys.split():
                if not _KEY.fullmatch(key):
                    hint = 'Write it like "K", "ctrl+k", "f5" or "comma", with spaces between several keys.'
                    raise DevspaceError(f"screen.keys.{name}: {key!r} is not a key.", hint)
                if owners.setdefault(key, name) != name:
                    raise DevspaceError(f"screen.keys gives {key!r} to both {owners[key]} and {name}.", "Change one.")
        self.keys = {name: [key for key in one.key.split() if key not in owners] for name, one in COMMANDS.items()}
        self.keys |= {name: keys.split() for name, keys in changes.items()}

    def label(self, name: str) -> str:
        """The command's first key, as people write it. One with no key is reached through the palette."""
        keys = self.keys[name] or self.keys["palette"]
        return _label(keys[0]) if keys else ""

    def labels(self, name: str) -> list[str]:
        return [_label(key) for key in self.keys[name]]


def _label(key: str) -> str:
    parts = key.split("+") if len(key) > 1 else [key]
    return "-".join(_LABELS.get(part, part.title() if len(part) > 1 else part) for part in parts)
