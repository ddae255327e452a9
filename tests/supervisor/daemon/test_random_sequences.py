"""Seeded sequences of what people, agents and crashes do to a real supervisor, and what must hold through any of them.

A seed fixes the dice. Timing still varies, so a failure prints the steps that were taken.
"""

import random
import re
from collections import Counter

import pytest

from devspace.supervisor.api.client import Client
from devspace.supervisor.core.actions import Action, available_actions
from devspace.supervisor.core.status import State
from devspace.supervisor.system.errors import DevspaceError
from tests.support.trials import first_then_trials
from tests.support.waiting import until

AGENT = """
rm -f bad
echo work > "work-$$"
echo "$DEVSPACE_TASK $$ $(grep -o "$DEVSPACE_TASK-wording-[0-9]*" "$DEVSPACE_WORKER/CLAUDE.md")" >> "$OUT/starts"
until [ -e "$OUT/order-$$" ]; do [ -e "$OUT/go" ] && exit 0; sleep 0.1; done
. "$OUT/order-$$"
"""
OVERSPEND = (
    """echo '{"id": "'$$'", "model": "claude-opus-5-6", "input": 500000}' >> "$DEVSPACE_USAGE_FILE"; sleep 600"""
)
ENDINGS = ["exit 0"] * 4 + ["touch bad", "exit 1", "kill -9 $$", "devspace blocked Why", OVERSPEND]
TASKS = {"T-1": "", "T-2": "", "T-3": " | depends: T-1", "X-1": " | external"}
SETTING_OFF = (Action.START, Action.SEND, Action.APPROVE, Action.REJECT, Action.RESUME, Action.RETRY)


class Sequence:
    def __init__(self, project, seed):
        self.project, self.client, self.dice = project, Client(project.repo), random.Random(seed)
        self.out = project.sandbox.path
        project.shell_agent(AGENT)
        gate = {"check": f"test ! -e bad && test ! -e {self.out}/broken", "attempts": 2, "review": seed % 2 == 1}
        project.configure(workers=3, gate=gate, budget={"task_usd": 1, "sprint_usd": 5})
        self.wording = dict.fromkeys(TASKS, 0)
        self.ledger = project.ledger("".join(map(self.entry, TASKS)))
        self.approvals = Counter()
        self.frozen = None
        """What had started and landed when the sprint was paused, until a person sets something off again."""
        self.run()

    def entry(self, name):
        return f"- [ ] [{name}] Do {name}{TASKS[name]}\n  {name}-wording-{self.wording[name]}\n"

    def starts(self):
        path = self.out / "starts"
        return [line.split(" ") for line in path.read_text().splitlines()] if path.exists() else []

    def progress(self):
        return self.starts(), self.project.git("rev-parse", "sprint/s")

    def step(self):
        moves = {self.end_agent: 9, self.act: 9, self.edit: 4, self.run: 3, self.halt: 2, self.crash: 1, self.rest: 5}
        moves[self.break_or_mend_the_check] = 1
        (move,) = self.dice.choices(list(moves), list(moves.values()))
        print(move.__name__, move() or "", [f"{task.id} {task.state}" for task in self.project.overview().tasks])
        self.check()

    def run(self):
        self.frozen = None
        self.client.run(self.ledger)

    def halt(self):
        said = self.dice.choice([self.client.stop, lambda: self.client.pause("s")])()
        # A branch that was already being moved still moves.
        until(lambda: not (seen := self.project.overview()).supervisor or seen.gate.step == "idle")
        self.frozen = self.progress()
        return said

    def crash(self):
        self.client.connect_pid()
        self.project.kill_supervisor()

    def break_or_mend_the_check(self):
        flag = self.out / "broken"
        flag.unlink() if flag.exists() else flag.touch()

    def rest(self):
        """Until the supervisor has caught up, and only agents and people are left to move."""
        self.client.connect_pid()

        def caught_up():
            for task in self.project.overview().tasks:
                starting = task.state is State.RUNNING and not (task.is_live and task.worker.run.launched_at)
                if task.state is State.LANDING or starting or (task.worker and task.worker.run.ending):
                    return False
            return True

        until(caught_up, lambda: f"the supervisor to catch up: {self.project.overview().tasks}")

    def end_agent(self):
        latest = {name: self.out / f"order-{pid}" for name, pid, *_ in self.starts()}
        if waiting := [name for name, order in latest.items() if not order.exists()]:
            name, ending = self.dice.choice(waiting), self.dice.choice(ENDINGS)
            (self.out / "order").write_text(ending)
            (self.out / "order").replace(latest[name])
            return name, ending
        return None

    def act(self):
        """Mostly what would move the task on, and otherwise anything."""
        name = self.dice.choice(list(TASKS))
        task = self.project.task(name)
        suggested = list(available_actions(task).suggested) if task else []
        any_action = [*SETTING_OFF, Action.KILL, Action.RESTORE]
        pool = [action for action in suggested if action in any_action] if self.dice.random() < 0.6 else []
        return self.do(self.dice.choice(pool or any_action), name)

    def do(self, action, name):
        operation = getattr(self.client, "start_task" if action is Action.START else action)
        try:
            said = operation(name, *["A word"] * (action in (Action.SEND, Action.REJECT)))
        except DevspaceError as error:
            assert "supervisor" not in error.message, self.project.daemon_log()
            return action, name, "refused"
        if action in SETTING_OFF:
            self.frozen = None
        if said.startswith("Approved one run"):
            self.approvals[name, f"{name}-wording-{self.wording[name]}" if name in TASKS else ""] += 1
        return action, name

    def edit(self):
        name, how = self.dice.choice(list(TASKS)), self.dice.choice(["reword", "tick", "untick", "cut"])
        text = self.ledger.read_text()
        if f"[{name}] Do" not in text:
            how, text = "paste", text + self.entry(name)
        elif how == "reword":
            self.wording[name] += 1
            text = re.sub(rf"(?<={name}-wording-)\d+", str(self.wording[name]), text)
        elif how != "cut":
            text = re.sub(rf"\[.\](?= \[{name}\])", "[x]" if how == "tick" else "[ ]", text)
        elif name != "T-1":
            text = re.sub(rf"- \[.\] \[{name}\].*\n.*\n", "", text)
        (self.out / "ledger").write_text(text)
        (self.out / "ledger").replace(self.ledger)
        return how, name

    def check(self):
        assert self.frozen in (None, self.progress()), "a paused sprint moved"
        external = Counter((name, wording) for name, _, wording in self.starts() if name.startswith("X-1"))
        assert external <= self.approvals, "an external task ran without an approval of its text"
        assert not [entry.text for entry in self.project.overview().recent if "keeps retrying" in entry.text]
        assert "Traceback" not in self.project.daemon_log()

    def finish(self):
        """Agents now succeed, and a person does whatever is asked of them: then every task must land."""
        (self.out / "go").touch()
        (self.out / "broken").unlink(missing_ok=True)
        for _ in range(12):
            self.run()
            until(lambda: self.project.overview().sprints["s"].settled, lambda: f"rest: {self.project.overview()}")
            self.check()
            tasks = self.project.overview().tasks
            if all(task.state is State.LANDED for task in tasks):
                break
            for task in tasks:
                actions = available_actions(task)
                ways = (Action.APPROVE, Action.RESUME, Action.RETRY)
                if task.state is not State.BLOCKED and (way := next((one for one in ways if one in actions), None)):
                    print(self.do(way, task.id), task.status)
        ticks = {name: mark for mark, name in re.findall(r"- \[(.)\] \[(.*?)\]", self.ledger.read_text())}
        follow_ups = [task.id for task in tasks if task.follows]
        assert {task.id: task.state for task in tasks} == dict.fromkeys([*ticks, *follow_ups], State.LANDED)
        assert set(ticks.values()) == {"x"}
        self.client.stop()
        until(lambda: not self.project.sandbox.processes(), lambda: f"{self.project.sandbox.processes()} to end")

    def check_git(self):
        git = self.project.git
        trailers = "--format=%(trailers:key=Devspace-Task,key=Devspace-Edition,separator=%x20)"
        landings = [line for line in git("log", "--first-parent", trailers, "sprint/s").splitlines() if line]
        assert len(landings) == len(set(landings)), "a task landed twice"
        for commit in git("reflog", "--format=%H", "refs/heads/sprint/s").split():
            assert not git("ls-tree", commit, "bad"), "red work landed"
        kept = set(git("log", "--all", "-m", "--format=", "--name-only").split())
        kept |= {path.name for path in self.project.repo.data_dir.glob("workers/s/*/worktree/work-*")}
        assert {f"work-{pid}" for _, pid, _ in self.starts()} <= kept, "work was lost"


@pytest.mark.parametrize("seed", first_then_trials(*range(40)))
def test_whatever_happens_the_invariants_hold(project, seed):
    sequence = Sequence(project, seed)
    for _ in range(80 if seed else 40):
        sequence.step()
    sequence.finish()
    sequence.check_git()
