import pytest

from devspace.supervisor.core import transitions
from devspace.supervisor.core.actions import Action, available_actions
from devspace.supervisor.core.status import AtGate, Cause, State
from devspace.supervisor.gate import hand_back
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.workspaces import copies

MARKED = "<<<<<<< HEAD\nmine\n=======\ntheirs\n>>>>>>> sprint/s\n"


@pytest.mark.parametrize(
    ("change", "files", "why"),
    [
        ({"src/a": "", "lib/b": ""}, ("src/**",), "outside its scope (src/**), namely lib/b"),
        ({"README.md": None, "src/README.md": "A project.\n"}, ("src/**",), "namely README.md"),
        ({"CHANGES": "rewritten\n"}, ("src/**",), "namely CHANGES"),
        ({"sprints/s.md": "- [x] all done"}, (), "only a person may change, namely sprints/s.md"),
        ({"Devspace.toml": ""}, ("**",), "only a person may change, namely Devspace.toml"),
        ({".env": "SECRET=1"}, (), "copied in, namely .env"),
        ({"a b.py": MARKED}, (), "conflict markers in a b.py"),
        ({"lock.json": MARKED.replace("\n", "\r\n")}, (), "conflict markers in lock.json"),
    ],
)
def test_work_that_must_not_land_goes_back_unchecked(gate, project, change, files, why):
    project.commit({"CHANGES": "first\n", ".gitattributes": "lock.json -diff\n"})
    project.write(".env", "SECRET=1")
    rig = gate(copy=[".env"], union=["CHANGES"])
    task = rig.submit("T-1", change, files=files)
    rig.settle()
    assert (task.state, task.attempts) == (State.READY, 1) and why in task.reason
    assert why.split()[-1] in rig.told(task)
    assert rig.stops() == rig.checks() == []


def test_a_task_cannot_be_added_to_a_plan_that_is_a_folder(gate, project):
    project.commit({"backlog/tasks/task-1 - A.md": ""})
    rig = gate(ledger="backlog/tasks")
    task = rig.submit("T-1", {"backlog/tasks/task-2 - B.md": "new", "backlog/docs/notes.md": "fine"})
    rig.settle()
    assert task.state is State.READY
    assert "only a person may change, namely backlog/tasks/task-2 - B.md (attempt" in task.reason


def test_a_submodule_that_git_is_told_to_ignore_is_still_out_of_scope(gate, project):
    project.commit({".gitmodules": '[submodule "lib"]\npath = lib\nurl = ./lib\nignore = all\n'})
    rig = gate(check=None)
    task = rig.submit("T-1", {}, files=("src",))
    entries = f"{project.git('ls-tree', 'HEAD')}\n160000 commit {'1' * 40}\tlib\n"
    tree = project.repo.git.run("mktree", stdin=entries)
    task.status = AtGate(project.git("commit-tree", "-m", "Move lib", "-p", "HEAD", tree))
    rig.settle()
    assert task.state is State.READY and "namely lib" in task.reason


def test_what_came_in_from_the_target_is_not_the_workers_doing(gate):
    rig = gate(check=None)
    start = rig.tip()
    rig.submit("T-1", {"elsewhere": ""})
    rig.settle()
    task = rig.submit("T-2", {"src/a": ""}, start, files=("src",))
    tree = rig.git("merge-tree", "--write-tree", task.submitted, "sprint/s")
    task.status = AtGate(rig.git("commit-tree", "-m", "Merge", "-p", task.submitted, "-p", "sprint/s", tree))
    rig.settle()
    assert task.state is State.LANDED


@pytest.mark.parametrize("slip", [{".env": "SECRET=1"}, {"a": MARKED}])
def test_a_slip_that_was_undone_stays_out_of_history_too(gate, project, slip):
    project.write(".env", "SECRET=1")
    rig = gate(check=None, copy=[".env"])
    task = rig.submit("T-1", {".env": None, "a": "resolved"}, rig.commit(slip))
    rig.settle()
    assert task.state is State.LANDED and "a" in rig.files()
    history = project.git("log", "-p", "sprint/s")
    assert "SECRET" not in history and "<<<<<<<" not in history


@pytest.mark.parametrize("in_message", [False, True])
def test_a_commit_that_poses_as_a_landing_is_left_out_but_a_file_may_name_the_trailer(gate, project, in_message):
    rig, text = gate(check=None), " Notes\n\nDevspace-Task: s/T-9\n"
    own = rig.commit({"notes": text}, message=text if in_message else "Add notes")
    task = rig.submit("T-1", {"a": ""}, own)
    rig.settle()
    assert task.state is State.LANDED
    assert (own in project.git("rev-list", "sprint/s")) is not in_message


@pytest.mark.parametrize("undone", [False, True])
def test_what_a_worker_was_given_stays_private_though_the_user_no_longer_has_it(gate, project, undone):
    rig = gate(check=None)
    slip = rig.commit({"CLAUDE.local.md": "SECRET"})
    task = rig.submit("T-1", {"a": ""} | ({"CLAUDE.local.md": None} if undone else {}), slip)
    task.worker.files.path.mkdir(exist_ok=True)
    copies.record(task.worker.files.worktree, {"CLAUDE.local.md"})
    rig.settle()
    assert task.state is State.LANDED if undone else "commits private files" in task.reason
    assert "SECRET" not in project.git("log", "-p", "sprint/s")


def test_text_that_only_looks_like_a_conflict_lands(gate, project):
    project.commit({"manual.md": MARKED, ".gitattributes": "fixture conflict-marker-size=20\n"})
    rig = gate(check=None)
    task = rig.submit("T-1", {"manual.md": MARKED.replace("HEAD", "ours"), "fixture": MARKED, "a": "Title\n=======\n"})
    rig.settle()
    assert task.state is State.LANDED


def test_a_conflict_that_is_only_half_resolved_goes_back(gate, project):
    rig = gate(check=None)
    start = rig.tip()
    rig.submit("T-1", {"a": "theirs\n"})
    rig.settle()
    task = rig.submit("T-2", {"a": "mine\n"}, start)
    tree = rig.commit({"a": "mine\n=======\ntheirs\n"}) + "^{tree}"
    task.status = AtGate(rig.git("commit-tree", "-m", "Merge", "-p", task.submitted, "-p", "sprint/s", tree))
    rig.settle()
    assert task.state is State.READY and "conflict markers in a" in task.reason


def test_union_files_keep_both_sides_and_are_in_every_scope(gate, project):
    project.commit({"docs/change [log].md": "first\n"})
    rig = gate(check=None, union=["docs/*.md"])
    tasks = [rig.submit(f"T-{n}", {"docs/change [log].md": f"first\nline {n}\n"}, files=("src",)) for n in range(3)]
    rig.settle()
    assert {task.state for task in tasks} == {State.LANDED}
    assert project.git("show", "sprint/s:docs/change [log].md") == "first\nline 0\nline 1\nline 2"
    assert not any(project.root.rglob("*attributes"))


def test_review_holds_each_submission_until_a_person_decides(gate):
    rig = gate(review=True)
    task = rig.submit("T-1", {"a": "1"})
    rig.settle()
    assert (task.state, task.cause) == (State.WAITING, Cause.REVIEW)
    hand_back.return_with_comments(rig.store, task, "Use two.")
    assert (task.state, task.attempts) == (State.READY, 0) and "Use two." in rig.told(task)
    with pytest.raises(DevspaceError, match="needs no approval"):
        available_actions(task).require(Action.APPROVE)

    rig.submit(task, {"a": "2"})
    rig.settle()
    transitions.pass_review(rig.store, task, "")
    rig.submit(task, {"a": "changed after approval"})
    rig.settle()
    assert task.cause is Cause.REVIEW and rig.stops() == []
    transitions.pass_review(rig.store, task, "")
    rig.settle()
    assert task.state is State.LANDED
