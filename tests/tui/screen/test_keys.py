import ast
import re
from pathlib import Path

import pytest
import textual
from textual.binding import Binding

from devspace.supervisor.config.loading import load_config
from devspace.supervisor.system.errors import DevspaceError
from devspace.tui.screen.app import DevspaceApp
from devspace.tui.screen.keys import COMMANDS, Keymap
from devspace.tui.screen.sources.board import read_board

ROOT = Path(__file__).resolve().parents[3]
MANUAL = ROOT / "docs/screen.md"


def test_every_command_has_an_action_and_no_key_has_two(project):
    app = DevspaceApp(project.repo, read_board(project.repo, load_config(project.root)))
    assert app.actions.keys() == COMMANDS.keys()
    keys = [binding.key for binding in Binding.make_bindings(app.dashboard.BINDINGS)]
    assert len(keys) == len(set(keys))


def test_the_manual_lists_the_real_keys():
    keymap, rows = Keymap({}), []
    for name, command in COMMANDS.items():
        keys = " ".join(f"`{label}`" for label in keymap.labels(name)) or "palette"
        rows.append(f"| {keys} | {command.tooltip} | `{name}` |")
    listed = [row for row in MANUAL.read_text(encoding="utf-8").split("\n") if row.endswith("` |")]
    assert listed == rows, "\n".join(rows)


@pytest.mark.parametrize(
    ("changes", "words"),
    [({"kill": "control-k"}, "'control-k' is not a key"), ({"kill": "K", "quit": "K"}, "to both kill and quit")],
)
def test_a_bad_keymap_is_refused(changes, words):
    with pytest.raises(DevspaceError, match=words):
        Keymap(changes)


def test_the_screen_uses_nothing_that_is_private_to_textual():
    """A private attribute must be a method of the screen's own, with a name that none of Textual's widgets has."""
    nodes = [node for path in (ROOT / "tui/screen").rglob("*.py") for node in ast.walk(ast.parse(path.read_bytes()))]
    imports = [ast.unparse(node) for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]
    assert not [text for text in imports if "textual" in text and re.search(r"[. ]_", text)]

    private = re.compile(r"_[a-z]").match
    used = {node.attr for node in nodes if isinstance(node, ast.Attribute) and private(node.attr)}
    members = [member for node in nodes if isinstance(node, ast.ClassDef) for member in node.body]
    own = {name for member in members if private(name := getattr(member, "name", ""))}
    assert used <= own

    bases = ("app", "screen", "widget", "dom", "message_pump", "scroll_view", "command")
    source = "".join(Path(textual.__file__).with_name(f"{name}.py").read_text(encoding="utf-8") for name in bases)
    assert not own & set(re.findall(r"(?:def |self\.)(_\w+)", source))
    assert not [name for name in own if name.startswith(("_on_", "_watch_", "_action_"))]
