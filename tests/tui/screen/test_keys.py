from pathlib import Path

import pytest

from devspace.supervisor.config.loading import load_config
from devspace.supervisor.system.errors import DevspaceError
from devspace.tui.screen.app import DevspaceApp
from devspace.tui.screen.keys import COMMANDS, Keymap
from devspace.tui.screen.sources.board import read_board

MANUAL = Path(__file__).resolve().parents[3] / "docs/screen.md"


def test_every_command_has_an_action_and_no_key_has_two(project):
    app = DevspaceApp(project.repo, read_board(project.repo, load_config(project.root)))
    assert app.actions.keys() == COMMANDS.keys()
    assert len(app.commands_by_key) == sum(map(len, app.keymap.keys.values()))


def test_the_manual_lists_the_real_keys():
    keymap, rows = Keymap({}), []
    for name, command in COMMANDS.items():
        keys = " ".join(f"`{label}`" for label in keymap.labels(name)) or "palette"
        rows.append(f"| {keys} | {command.summary} | `{name}` |")
    listed = [row for row in MANUAL.read_text(encoding="utf-8").split("\n") if row.endswith("` |")]
    assert listed == rows, "\n".join(rows)


@pytest.mark.parametrize(
    ("changes", "words"),
    [({"kill": "control-k"}, "'control-k' is not a key"), ({"kill": "K", "quit": "K"}, "to both kill and quit")],
)
def test_a_bad_keymap_is_refused(changes, words):
    with pytest.raises(DevspaceError, match=words):
        Keymap(changes)
