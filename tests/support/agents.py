"""Shell agents for the tests, and the evidence that they leave."""

import psutil

from tests.support.waiting import until

WRITES_A_FILE = 'echo "$DEVSPACE_TASK" > "$DEVSPACE_TASK.txt"\n'
NOTES_ITS_START = 'echo "$DEVSPACE_TASK $$" >> "$OUT/starts"\n'
WAITS_TO_BE_LET_GO = 'until [ -e "$OUT/go-$DEVSPACE_TASK" ] || [ -e "$OUT/go" ]; do sleep 0.05; done\n'
PATIENT = WRITES_A_FILE + NOTES_ITS_START + WAITS_TO_BE_LET_GO


def _starts(project):
    path = project.sandbox.path / "starts"
    return [line.split() for line in path.read_text().splitlines()] if path.exists() else []


def started(project):
    return [task for task, _ in _starts(project)]


def await_start(project, task, times=1):
    """The agent's process, once the task has started that often."""
    until(lambda: started(project).count(task) >= times, lambda: f"{task} to start: {project.task(task)}")
    return psutil.Process(int([pid for name, pid in _starts(project) if name == task][-1]))


def let_go(project, task=None):
    (project.sandbox.path / (f"go-{task}" if task else "go")).touch()


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def states(project):
    return {task.id: task.state for task in project.overview().tasks}
