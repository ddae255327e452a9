"""What goes back to a worker before the gate sees it."""

from pathlib import Path

from devspace.supervisor.core.task import Flag
from tests.supervisor.runs.conftest import run
from tests.supervisor.workspaces.test_screening import hook
from tests.support.in_process import InProcess


def sprint(project, ledger):
    supervisor = InProcess(project, ledger)
    supervisor.sprints.run(str(project.root / "sprints/s.md"), None)
    return supervisor


def task_of(supervisor, name):
    return next(task for task in supervisor.store.current() if task.id == name)


def is_gone(task):
    return task.state == "landed" and not task.workspace


def test_a_worker_is_told_once_what_stays_out_and_the_rest_is_kept_and_flagged(project):
    project.commit({".gitignore": "lib/\n*.csv\n"})
    project.shell_agent("""
        echo run >> "$OUT/runs"; mkdir -p src/lib; echo code > src/lib/dates.js; echo 1,2 > results.csv
        if grep -q '^- src/lib/dates.js' "$DEVSPACE_PROMPT_FILE"; then git add -f src/lib; fi
    """)
    with sprint(project, "- [ ] [T-1] Dates\n") as supervisor:
        supervisor.until(lambda: is_gone(task_of(supervisor, "T-1")))
        task = task_of(supervisor, "T-1")
    assert (project.sandbox.path / "runs").read_text() == "run\nrun\n"
    assert project.git("show", "sprint/s:src/lib/dates.js") == "code"
    assert task.attempts == 0
    assert [found.details for found in task.evidence if found.flag is Flag.LEFT_OUT] == ["results.csv"]
    assert Path(task.worker.folder, "kept/1/results.csv").read_text() == "1,2\n"


def test_a_refused_commit_goes_back_a_bounded_number_of_times(project):
    hook(
        project,
        "pre-commit",
        'if git diff --cached --name-only | grep scratch; then echo "No, $DEVSPACE_TASK"; exit 1; fi',
    )
    project.shell_agent("""
        echo run >> "$OUT/$DEVSPACE_TASK"; echo work | tee $DEVSPACE_TASK.txt > scratch
        if grep -q 'No, T-1' "$DEVSPACE_PROMPT_FILE"; then rm scratch; fi
    """)
    with sprint(project, "- [ ] [T-1] Listens\n- [ ] [T-2] Does not\n") as supervisor:
        supervisor.until(lambda: [task.state for task in supervisor.store.current()] == ["landed", "failed"])
        failed = task_of(supervisor, "T-2")
    assert project.git("diff", "--name-only", "main", "sprint/s") == "T-1.txt"
    assert "No, T-2" in failed.reason and failed.attempts == 0
    assert (project.sandbox.path / "T-2").read_text() == "run\n" * 3
    assert (failed.worker.files.worktree / "scratch").read_text() == "work\n"


def test_killing_a_task_does_not_wait_for_a_hook(project):
    hook(project, "pre-commit", f"touch {project.sandbox.path}/hooked; exec sleep 300")
    project.shell_agent("echo work > f")
    with sprint(project, "- [ ] [T-1] One\n") as supervisor:
        supervisor.until((project.sandbox.path / "hooked").exists)
        supervisor.tasks.kill("T-1")
        ref = supervisor.until(lambda: task_of(supervisor, "T-1").saved_ref)
    assert project.git("show", f"{ref}:f") == "work"
    assert not project.sandbox.processes("sleep")


def test_a_job_whose_commit_is_refused_fails_and_its_thread_can_mend_it(project):
    project.shell_agent('. "$DEVSPACE_PROMPT_FILE"')
    hook(project, "pre-commit", "! git diff --cached --name-only | grep scratch")
    assert ".env is a file for secrets" in run(project, "--thread=t", "touch work scratch .env", expect=1)["result"]
    assert "hook refused the commit:\nscratch" in run(project, "--thread=t", "rm .env", expect=1)["result"]
    branch = run(project, "--thread=t", "rm scratch")["branch"]
    assert project.git("diff", "--name-only", "main", branch) == "work"


def test_a_job_commits_edits_that_git_would_overlook(project):
    project.commit({"in/a": "a\n", "out/b": "b\n"})
    project.git("sparse-checkout", "set", "in")
    project.shell_agent("mkdir out; git update-index --assume-unchanged in/a; echo edit | tee in/a out/b out/c")
    branch = run(project, "Edit")["branch"]
    assert project.git("diff", "--name-only", "main", branch).split() == ["in/a", "out/b", "out/c"]
