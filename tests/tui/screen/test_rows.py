"""The list's rows at every width."""

from contextlib import closing

import pytest

from devspace.supervisor.config.loading import load_config
from devspace.supervisor.core.status import Running
from devspace.supervisor.core.store import Store, connect
from devspace.supervisor.core.task import Spec, Sprint, Task
from devspace.supervisor.runs.registry import RunningJob
from devspace.tui.screen.sources.board import read_board
from devspace.tui.screen.views.rows import Columns, row
from tests.support.tasks import put

LONG = "Work on something whose name is longer than any column " * 5


@pytest.mark.parametrize("confined", [True, False])
def test_long_words_give_way_to_who_is_confined(project, monkeypatch, confined):
    with closing(connect(project.repo)) as db:
        store = Store(db)
        store.save_sprint(Sprint("s", "", None, "sprint/s", "main", ""))
        put(store, store.add("s", Spec("T-1", LONG), 0), Running(reason=LONG))
    board = read_board(project.repo, load_config(project.root))
    for kind in (Task, RunningJob):
        monkeypatch.setattr(kind, "confined", confined)
    items = [*board.items, RunningJob("job-1", "job", "sh", LONG, "", 0, "", "")]
    for width in range(40, 200):
        for item in items:
            text = row(item, board, Columns.fitting(items, board, width), (999, 999), False, 0)
            assert ("(confined)" in text.plain) is confined and text.cell_len == width, text.plain


def test_a_finished_task_is_decoded_again_only_when_it_has_changed(project):
    project.shell_agent("echo $DEVSPACE_TASK > $DEVSPACE_TASK")
    project.devspace("run", project.ledger("- [ ] [T-1] One\n- [ ] [T-2] Two\n"))
    project.devspace("stop")
    config = load_config(project.root)
    first, second = read_board(project.repo, config).overview.tasks
    with closing(connect(project.repo)) as db:
        store = Store(db)
        (changed := store.find("T-2")).summary = "Rewritten"
        store.save(changed)
    kept, renewed = read_board(project.repo, config).overview.tasks
    assert kept is first and (renewed.summary, second.summary == "Rewritten") == ("Rewritten", False)
