"""Everything that a person can do on the screen. The footer, help, palette and manual come from these bindings."""

import difflib
import re
from collections.abc import Mapping

from textual.binding import Binding
from textual.keys import format_key

from devspace.supervisor.api.basics import DevspaceError

UNBOUND = "unbound_"
"""Begins the name of a key that no keyboard has. Textual can give keys only to a binding that has one already."""


def _bind(name: str, keys: str, summary: str, in_palette: bool = True) -> Binding:
    """`name` is the one under [screen.keys]. With priority, Textual finishes with each key before it reads the next,
    so text typed straight after `n` goes to the dialog and is never read as more commands."""
    keys = ",".join(keys.split()) or UNBOUND + name
    return Binding(keys, f"perform('{name}')", tooltip=summary, id=name, priority=True, system=not in_palette)


GROUPS = {
    "Workers": (
        _bind("spawn", "n", "Spawn a worker on a task that you type"),
        _bind("start_task", "N", "Start the selected ready task now"),
        _bind("attach", "enter", "Attach to the worker's pane; Ctrl-q comes back"),
        _bind("message", "m", "Send the worker a message"),
        _bind("approve", "a", "Approve an external task, or review a diff"),
        _bind("reject", "x", "Reject an external task, or send a diff back"),
        _bind("resume", "r", "Resume the task, keeping its work and conversation"),
        _bind("retry", "R", "Save the task's work and start it afresh"),
        _bind("carry_on", "c", "Continue the task: the same as resume", in_palette=False),
        _bind("kill", "k", "Kill the worker or job, saving its work"),
        _bind("restore", "u", "Restore a killed worker's work"),
        _bind("revert", "U", "Revert a landed task, through the gate"),
        _bind("comment", "C", "Comment on lines of the diff, and send the comments together"),
        _bind("allow", "w", "Let the task change more files"),
        _bind("editor", "e", "Open the worktree or ledger in your editor"),
        _bind("shell", "o", "Open a shell in the worktree"),
        _bind("spawn_issue", "", "Spawn a worker on a GitHub issue"),
        _bind("spawn_with_model", "", "Spawn a worker on a model that you name"),
    ),
    "Sprints": (
        _bind("plan", "p", "Plan: split a goal into a ledger of tasks"),
        _bind("start", "s", "Start or pause the sprint"),
        _bind("more_workers", "+ =", "Run one more worker at once"),
        _bind("fewer_workers", "-", "Run one fewer worker at once"),
        _bind("ship", "S", "Ship the sprint, or the spawned task"),
        _bind("abandon", "", "Abandon the sprint or spawned task, saving its work"),
        _bind("add_task", "", "Add a task to the sprint, and start it"),
        _bind("open_ledger", "", "Open a ledger by its path"),
        _bind("edit_ledger", "", "Edit the sprint's ledger"),
        _bind("retry_failed", "", "Retry the sprint's failed tasks"),
        _bind("watch", "", "Watch for labelled GitHub issues, or stop watching"),
        _bind("report", "", "Report on the sprint"),
    ),
    "Navigation": (
        _bind("up", "up", "Select the task above", in_palette=False),
        _bind("down", "down", "Select the task below", in_palette=False),
        _bind("page_up", "shift+up", "Select the task a page above", in_palette=False),
        _bind("page_down", "shift+down", "Select the task a page below", in_palette=False),
        _bind("first", "home", "Select the first task", in_palette=False),
        _bind("last", "end", "Select the last task", in_palette=False),
        _bind("filter", "/", "Filter the tasks"),
        _bind("next_tab", "tab right", "Show the next tab", in_palette=False),
        _bind("previous_tab", "shift+tab left", "Show the previous tab", in_palette=False),
        _bind("diff", "d", "Show the diff, or the pane again"),
        _bind("graph", "g", "Show the task graph, or the pane again"),
        _bind("zoom", "z", "Zoom the tab; the arrows then scroll it"),
        _bind("scroll_up", "pageup", "Scroll the tab up", in_palette=False),
        _bind("scroll_down", "pagedown space", "Scroll the tab down", in_palette=False),
        _bind("previous_file", "[", "Go to the diff's previous file", in_palette=False),
        _bind("next_file", "]", "Go to the diff's next file", in_palette=False),
        _bind("back", "escape", "Leave the zoom, the filter or the tab", in_palette=False),
        _bind("spend", "$", "Explain the spend"),
        _bind("log", "l", "Show the log of all tasks"),
        _bind("queue", "", "Show every lock and its queue"),
    ),
    "devspace": (
        _bind("help", "?", "Show the keys"),
        _bind("palette", "ctrl+p :", "Open the command palette", in_palette=False),
        _bind("theme", "t", "Switch between the dark and light themes"),
        _bind("init", "", "Init: write devspace.toml for this project"),
        _bind("doctor", "", "Doctor: check the set-up"),
        _bind("clean", "", "Clean: delete the files left over from ended tasks"),
        _bind("stop", "", "Stop: end jobs, pause workers and end the supervisor"),
        _bind("other_command", "", "Run any other devspace command, such as login"),
        _bind("suspend", "ctrl+z", "Suspend the screen; the workers carry on"),
        _bind("quit", "q ctrl+c", "Quit"),
    ),
}
COMMANDS = {str(binding.id): binding for group in GROUPS.values() for binding in group}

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
        defaults = {name: one.key.removeprefix(UNBOUND + name).replace(",", " ") for name, one in COMMANDS.items()}
        self.keys = {name: [key for key in keys.split() if key not in owners] for name, keys in defaults.items()}
        self.keys |= {name: keys.split() for name, keys in changes.items()}
        self.changes = {name: ",".join(keys.split()) or UNBOUND + name for name, keys in changes.items()}
        """For `App.set_keymap`."""

    def label(self, name: str) -> str:
        """The command's first key, as people write it. One with no key is reached through the palette."""
        keys = self.keys[name] or self.keys["palette"]
        return key_label(keys[0]) if keys else ""

    def labels(self, name: str) -> list[str]:
        return [key_label(key) for key in self.keys[name]]


def key_label(key: str) -> str:
    """Takes a key as the configuration writes it, or as Textual names it."""
    if key not in (*_LABELS, "enter", "backspace") and len(character := format_key(key)) == 1:
        return character
    parts = key.split("+")
    return "-".join(_LABELS.get(part, part.title() if len(part) > 1 else part) for part in parts)
