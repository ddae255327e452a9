from tests.support.agents import PATIENT, WRITES_A_FILE, await_start, is_alive, let_go, started, states
from tests.support.waiting import until


def test_edits_take_effect_and_a_broken_save_keeps_the_plan(project):
    project.shell_agent(PATIENT)
    ledger = project.ledger("- [ ] [T-1] One\n")
    project.devspace("run", ledger, "--detach")
    first = await_start(project, "T-1")

    project.ledger("- [ ] [T-1] One\n- [ ] [T-2] Two | depend: T-1\n")
    (notice,) = until(lambda: project.overview().notices, "the error to show")
    assert "depend" in notice
    assert states(project) == {"T-1": "running"}

    project.ledger("- [ ] [T-1] One\n- [ ] Two\n")
    await_start(project, "T-2")
    assert is_alive(first)
    assert not project.overview().notices
    let_go(project)
    project.devspace("run", ledger)
    assert ledger.read_text() == "- [x] [T-1] One\n- [x] [T-2] Two\n"


def test_a_task_that_is_cut_and_pasted_keeps_its_work(project):
    project.shell_agent("echo run >> $DEVSPACE_TASK.runs\n" + PATIENT)
    ledger = project.ledger("- [ ] [T-1] One\n- [ ] [T-2] Two\n")
    project.devspace("run", ledger, "--detach")
    agent = await_start(project, "T-1")

    project.ledger("- [ ] [T-2] Two\n")
    until(lambda: not is_alive(agent), "the removed task's agent to end")
    project.ledger("- [ ] [T-2] Two\n- [ ] [T-1] One\n")
    await_start(project, "T-1", times=2)
    let_go(project)
    project.devspace("run", ledger)
    assert project.git("show", "sprint/s:T-1.runs") == "run\nrun"


def test_a_reused_id_is_a_new_task_but_a_lost_tick_is_not(project):
    project.shell_agent("echo more >> work.txt\n" + PATIENT)
    let_go(project)
    ledger = project.ledger("- [ ] [T-1] One\n")
    project.devspace("run", ledger)

    project.ledger("- [ ] [T-1] One\n")
    project.devspace("run", ledger)
    assert started(project) == ["T-1"]
    assert ledger.read_text() == "- [x] [T-1] One\n"

    project.ledger("- [ ] [T-1] Something else\n")
    project.devspace("run", ledger)
    assert project.landed() == ["s/T-1", "s/T-1"]


def test_replacing_a_running_task_saves_its_work_and_starts_the_new_one_clean(project):
    project.shell_agent('grep -q Migrate "$DEVSPACE_PROMPT_FILE" || echo old > old.txt\n' + PATIENT)
    ledger = project.ledger("- [ ] [T-1] Paint the fence\n")
    project.devspace("run", ledger, "--detach")
    await_start(project, "T-1")

    project.ledger("- [ ] [T-1] Migrate a database\n")
    await_start(project, "T-1", times=2)
    let_go(project)
    project.devspace("run", ledger)

    assert "old.txt" not in project.git("ls-tree", "--name-only", "sprint/s")
    assert project.git("log", "--glob=refs/devspace/saved", "--format=%h", "--", "old.txt")


def test_a_worker_cannot_finish_by_ticking_its_own_line(project):
    ledger = project.ledger("- [ ] [T-1] One\n- [ ] [T-2] Two | depends: T-1\n")
    project.shell_agent(PATIENT + "exit 1")
    project.devspace("run", ledger, "--detach")
    await_start(project, "T-1")
    project.ledger("- [x] [T-1] One\n- [ ] [T-2] Two | depends: T-1\n")
    until(lambda: project.task("T-1").spec.done, "the edit to be read")
    let_go(project)
    project.devspace("run", ledger, expect=1)
    assert states(project) == {"T-1": "failed", "T-2": "blocked"}
    assert ledger.read_text() == "- [ ] [T-1] One\n- [ ] [T-2] Two | depends: T-1\n"

    project.shell_agent(PATIENT)
    project.ledger("- [x] [T-1] One\n- [ ] [T-2] Two | depends: T-1\n")
    project.devspace("run", ledger)
    assert states(project) == {"T-1": "landed", "T-2": "landed"}


def test_tasks_added_to_a_finished_ledger_wait_to_be_asked_for(project):
    project.shell_agent(WRITES_A_FILE)
    project.devspace("run", project.ledger("- [ ] [T-1] One\n"))
    project.ledger("- [x] [T-1] One\n- [ ] [T-2] Two\n")
    project.devspace("clean", "--dry-run")
    project.wait("T-2", "ready", "not running")
