from dataclasses import replace

import pytest

from devspace.supervisor.system.errors import Exit
from tests.supervisor.gate.rig import add_remote, landed_keys

OPEN, TICKED = "- [ ] [T-1] Do T-1\n", "- [x] [T-1] Do T-1\n"


def finish(rig, changes=None):
    task = rig.submit("T-1", changes or {"a": "1\n"})
    task.summary, task.open_points = "Added a.", ["b is still missing"]
    rig.settle()
    task.spec = replace(task.spec, done=True)
    if rig.sprint.ledger:
        rig.project.ledger(TICKED)
    return rig


@pytest.mark.parametrize("tracked", [False, True])
@pytest.mark.parametrize("source_moved", [False, True])
def test_ship_brings_the_work_and_the_ticked_ledger(gate, project, tracked, source_moved):
    if tracked:
        project.commit({"sprints/s.md": OPEN})
    rig = finish(gate())
    if source_moved:
        project.commit({"later": ""})
    project.write("README.md", "mine")
    assert rig.ship().startswith("Shipped sprint/s into main as")
    assert project.git("show", "main:sprints/s.md") == TICKED.strip() and (project.root / "a").exists()
    assert project.git("status", "--porcelain").split("\n") == [" M README.md", "?? devspace.toml"]
    assert rig.checks()[-1] == (project.git("rev-parse", "main"), True)
    assert landed_keys(project, "main") == ([] if source_moved else ["s/T-1"])
    assert "nothing to ship" in rig.ship()


@pytest.mark.parametrize(
    ("committed", "loose", "why", "status"),
    [
        ({"a": "other\n"}, {}, "conflicts with main in a", Exit.FAILED),
        ({"clash": ""}, {}, "would fail the check", Exit.FAILED),
        ({"bad": ""}, {}, "already red", Exit.NEEDS_PERSON),
        ({}, {"a": "mine"}, "overwrite your a", Exit.NEEDS_PERSON),
    ],
)
def test_a_refused_shipment_changes_nothing(gate, project, committed, loose, why, status):
    rig = finish(gate(check="test ! -e bad && ! { test -e a && test -e clash; }"))
    head = project.commit(committed)
    for name, text in loose.items():
        project.write(name, text)
    before = project.git("status", "--porcelain")
    error = rig.ship()
    assert why in error.message and error.status is status
    assert (project.git("rev-parse", "main"), project.git("status", "--porcelain")) == (head, before)


def test_a_sprint_with_no_ledger_ships_to_a_branch_that_is_not_checked_out(gate, project):
    rig = finish(gate(ledger=None))
    rig.add("T-2")
    project.git("switch", "-qc", "other")
    assert "left out: 1 task" in rig.ship()
    assert project.git("rev-parse", "main") == rig.tip() and not (project.root / "a").exists()


def test_work_that_landed_on_the_source_only_needs_its_ledger(gate, project):
    rig = finish(gate(target="main"))
    assert "there already. The ticked ledger is committed" in rig.ship()
    assert project.git("status", "--porcelain") == "?? devspace.toml"
    assert "no branch for a pull request" in rig.ship(pull_request=True).message


def test_with_a_remote_the_shipment_is_pushed(gate, project):
    bare = add_remote(project)
    finish(gate(remote="origin")).ship()
    assert project.git("show", "main:sprints/s.md", cwd=bare) == TICKED.strip()


def test_a_pull_request_lists_results_and_open_points(gate, project, github):
    rig = finish(gate())
    assert "no remote called origin" in rig.ship(pull_request=True).message
    repository, head = github.host(project), project.git("rev-parse", "main")
    assert rig.ship(pull_request=True).endswith("http://github.localhost/acme/shop/pull/1")
    [pull] = repository.pulls
    assert (pull.base, pull.head) == ("main", "sprint/s")
    results, _, open_points = pull.body.partition("Open points")
    assert "Added a." in results and "b is still missing" in open_points
    assert repository.git("show", "sprint/s:sprints/s.md") == TICKED.strip()
    assert project.git("rev-parse", "main") == head

    github.token = "another"
    assert "gh auth login" in rig.ship(pull_request=True).hint


@pytest.mark.parametrize("moved", [False, True])
def test_a_ledger_that_the_check_refuses_is_left_out(gate, project, moved):
    rig = gate(check="! ls sprints/*.md 2>/dev/null")
    ledger = project.ledger("- [x] [T-1] Do T-1\n")
    rig.submit("T-1", {"a": "1"}, done=True)
    rig.settle()
    if moved:
        project.commit({"mine": ""})
    said = rig.ship()
    assert "Shipped" in said and "sprints/s.md is left uncommitted" in said
    assert "a" in rig.files("main") and "sprints/s.md" not in rig.files("main") and ledger.exists()
