"""200 random `kill -9`s of the supervisor during a sprint of 100 tasks.

Each supervisor is killed a seeded random time after it starts listening, and another `run --detach` starts the next.
Tasks are let go in step with the kills, so that the kills fall among launches and landings to the end. Every task must
land once, with its file and its recorded usage, and no agent may be started twice. The baseline is the same sprint
with no kill.
"""

import random
import sys
import tempfile
import time
from contextlib import closing

from tests.support.sandbox import Sandbox

TASKS, KILLS = 100, 200
AGENT = """
echo "$DEVSPACE_TASK" >> "$OUT/starts"
echo "$DEVSPACE_TASK" >> "$DEVSPACE_TASK.txt"
echo "{\\"id\\": \\"$DEVSPACE_TASK\\", \\"model\\": \\"m\\", \\"output\\": 1}" >> "$DEVSPACE_USAGE_FILE"
until [ -e "$OUT/go-$DEVSPACE_TASK" ]; do sleep 0.1; done
"""


def sprint(sandbox, kills):
    rng = random.Random(200)
    names = [f"T-{n}" for n in range(TASKS)]
    project = sandbox.project()
    project.shell_agent(AGENT)
    project.configure(gate={"check": "test -f README.md"}, prices={"m": {"input": 1, "output": 1}})
    depends = ["" if n < 8 or rng.random() < 0.5 else f" | depends: T-{rng.randrange(n - 4)}" for n in range(TASKS)]
    ledger = project.ledger("".join(f"- [ ] [{name}] Task {name}{depends[n]}\n" for n, name in enumerate(names)))
    waiting = list(names)

    def let_go(count):
        running = {task.id for task in project.overview().tasks if task.state == "running"}
        for name in waiting[:] if count is None else [name for name in waiting if name in running][:count]:
            (sandbox.path / f"go-{name}").touch()
            waiting.remove(name)

    began = time.monotonic()
    for kill in range(kills):
        project.devspace("run", ledger, "--detach")
        let_go(max(kill * TASKS // kills - (TASKS - len(waiting)), 0))
        time.sleep(rng.uniform(0, 0.4))
        project.kill_supervisor()
    landed_under_fire = ledger.read_text().count("[x]")
    let_go(None)
    project.devspace("run", ledger, timeout=900)
    seconds = time.monotonic() - began

    overview = project.overview()
    faults = {
        "not landed exactly once": sorted(project.landed()) != sorted(f"s/{name}" for name in names),
        "work lost or doubled": any(project.git("show", f"sprint/s:{name}.txt") != name for name in names),
        "an agent was restarted": sorted((sandbox.path / "starts").read_text().split()) != sorted(names),
        "usage lost or doubled": sum(totals.output for totals in overview.spend.values()) != TASKS,
        "ticks missing": ledger.read_text().count("[x]") != TASKS,
        "worktrees left": len(project.git("worktree", "list").splitlines()) != 1,
        "errors logged": "Traceback" in project.daemon_log(),
    }
    found = [fault for fault, present in faults.items() if present]
    print(f"{kills} kills: {seconds:.0f} s, {landed_under_fire} landed between kills")
    print(f"  faults: {', '.join(found) or 'none'}")
    print(project.daemon_log(), end="")
    return seconds, found


if __name__ == "__main__":
    results = []
    for kills in (0, KILLS):
        with tempfile.TemporaryDirectory() as folder, closing(Sandbox(folder)) as sandbox:
            results.append(sprint(sandbox, kills))
    print(f"time with kills against without: {results[1][0] / results[0][0]:.1f} times")
    sys.exit(any(faults for _, faults in results))
