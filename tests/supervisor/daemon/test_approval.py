import sys

from tests.support.agents import NOTES_ITS_START, PATIENT, await_start, let_go, started
from tests.support.waiting import until

LEDGER = "- [ ] [T-1] Announce the release | external\n"


def test_an_approval_covers_one_run(project):
    project.shell_agent(PATIENT)
    ledger = project.ledger(LEDGER)
    project.devspace("run", ledger, expect=4)
    assert not started(project)

    project.devspace("approve", "T-1")
    await_start(project, "T-1").kill()
    project.wait("T-1", "held", "each run")
    project.devspace("run", ledger, expect=4)
    assert started(project) == ["T-1"]

    let_go(project)
    project.devspace("approve", "T-1")
    project.wait("T-1", "landed")


def test_an_approval_covers_that_text_only(project):
    project.shell_agent(PATIENT)
    first = "- [ ] [T-0] First\n"
    ledger = project.ledger(first + "- [ ] [T-1] Mail the team | external | depends: T-0\n")
    project.devspace("run", ledger, "--detach")
    project.devspace("approve", "T-1")
    project.ledger(first + "- [ ] [T-1] Mail the team | external | depends: T-0\n  And every customer.\n")
    let_go(project)
    project.devspace("run", ledger, expect=4)
    assert started(project) == ["T-0"]


def test_removing_the_mark_or_changing_the_id_does_not_approve(project):
    project.shell_agent(NOTES_ITS_START)
    ledger = project.ledger(LEDGER)
    project.devspace("run", ledger, expect=4)
    for text in ("- [ ] [T-1] Announce it now\n", "- [ ] [T-9] Announce it now\n"):
        project.ledger(text)
        project.devspace("run", ledger, expect=4)
    assert not started(project)

    project.devspace("reject", "T-9")
    assert project.task("T-9").state == "killed"


def test_a_worker_cannot_approve(project):
    by_socket = "from devspace.supervisor.api.client import Client, Repo; Client(Repo.find()).approve('T-1')"
    project.shell_agent(f"""
        devspace approve T-1 2>> "$OUT/refusals" || true
        env -u DEVSPACE_WORKER {sys.executable} -c "{by_socket}" 2>> "$OUT/refusals" || true
        (env -i PATH="$PATH" setsid sh -c 'devspace approve T-1 2>> "$0/refusals"; touch "$0/tried"' "$OUT" &)
        until [ -e "$OUT/tried" ]; do sleep 0.05; done
        touch work
    """)
    project.devspace("run", project.ledger(LEDGER + "- [ ] [T-2] Eager\n"), expect=4)
    assert (project.sandbox.path / "refusals").read_text().count("Only a person may `approve`") == 3
    assert project.task("T-1").state == "held"


def test_ticking_and_unticking_does_not_shed_the_mark(project):
    project.shell_agent(NOTES_ITS_START)
    for text, status in [(LEDGER, 4), ("- [x] [T-1] Announce the release\n", 0), ("- [ ] [T-1] Announce it\n", 4)]:
        project.devspace("run", project.ledger(text), expect=status)
    assert not started(project)


def test_the_id_of_a_rejected_task_can_name_a_new_one(project):
    project.shell_agent(NOTES_ITS_START)
    project.devspace("run", project.ledger(LEDGER), expect=4)
    project.devspace("reject", "T-1")
    project.devspace("run", project.ledger("- [ ] [T-1] Mail the team | external\n"), expect=4)
    assert project.task("T-1").state == "held"


def test_the_supervisor_exits_while_several_tasks_wait_for_review(project):
    project.shell_agent("echo work > $DEVSPACE_TASK")
    project.configure(gate={"review": True})
    project.devspace("run", project.ledger("- [ ] [T-1] One\n- [ ] [T-2] Two\n"), expect=4)
    until(lambda: not project.sandbox.processes(), "the idle supervisor to exit")
