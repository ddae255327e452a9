import pytest

from devspace.supervisor.config.schema import Config
from devspace.supervisor.core.status import Landed
from devspace.supervisor.core.task import Evidence, Flag, Spec, Sprint, Task
from devspace.supervisor.workers.instructions import amendment, instructions
from tests.support.tasks import worker_at

pytestmark = pytest.mark.quick

FIRST = Task(1, "s", Spec("T-1", "Add a cart", "It holds ten items.", verify="make cart"), status=Landed())
FIRST.summary, FIRST.evidence = "Done.", [Evidence("merge", "it was there already", Flag.NO_CHANGE)]
SECOND = Task(2, "s", Spec("T-2", "Add tax", "It rounds down."))


def told(tmp_path, **fields):
    task = Task(3, "s", Spec("T-3", "Mine", **fields), worker=worker_at(tmp_path, "branch"))
    sprint = Sprint("s", str(tmp_path), None, "sprint/s", "main", "base")
    return instructions(task, 3000, sprint, [FIRST, SECOND, task], Config())


def test_a_worker_is_told_what_the_gate_expects_and_its_dependencies_flags(tmp_path):
    fields = {"verify": "echo `a` | grep $id", "touches": ("src/**",)}
    text = told(tmp_path, depends=("T-1",), **fields)
    for part in ("done --no-change", "T-1: Done.\n  Flagged no-change: it was there already"):
        assert part in text
    for part in ("    echo `a` | grep $id", "expected to work in `src/**`"):
        assert part in text
        assert part in amendment(Spec("T-3", "Mine", **fields))
    assert "Add tax" not in text
    assert "ten items" not in text


def test_the_integration_review_gets_every_tasks_criteria_even_with_a_template_of_ones_own(tmp_path):
    (tmp_path / ".devspace/templates").mkdir(parents=True)
    (tmp_path / ".devspace/templates/reviewer.md").write_text("House rules.")
    text = told(tmp_path, category="review")
    for part in ("House rules.", "ten items", "make cart", "Flagged no-change", "rounds down.\n\nIt has not landed."):
        assert part in text
