"""Checks a sprint's target while its first workers start, so that a red one is known before their work is done."""

from collections.abc import Callable
from dataclasses import dataclass

from devspace.supervisor.core.task import Sprint
from devspace.supervisor.gate.checks import Interrupted, Step, Verdict
from devspace.supervisor.gate.landing import Lander
from devspace.supervisor.gate.retries import landing_settings
from devspace.supervisor.gate.watch import Watch
from devspace.supervisor.system.text import short
from devspace.supervisor.workers.context import Context

_SHOWN_LINES = 5


@dataclass
class BaseCheck:
    """One run. The gate sets the flags, and `run` is for its background thread."""

    sprint: Sprint
    settings: object
    in_the_way: bool = False
    """Work waits to land or to ship."""
    pointless: bool = False
    """No worker is at work any more."""
    tip: str = ""
    verdict: Verdict | None = None
    _installing: bool = False

    def interrupted(self) -> bool:
        # The check that waits would only have to begin the same install again.
        return self.pointless or (self.in_the_way and not self._installing)

    def run(self, make_lander: Callable[[str], Lander]) -> None:
        lander = make_lander(self.sprint.target)
        self.tip = lander.branch.read()[0] or ""
        try:
            self.verdict = lander.check(self.tip, "checking the target", self._follow) if self.tip else None
        except Interrupted:
            self.tip = ""

    def _follow(self, step: Step) -> None:
        self._installing = step.name == "install" and step.seconds is None


class BaseChecks:
    """Which sprints are due one, and what came of it. Nothing here counts against a task."""

    def __init__(self, ctx: Context, watch: Watch) -> None:
        self.ctx, self.watch = ctx, watch
        self._asked: set[str] = set()
        self._red: dict[str, BaseCheck] = {}
        self._running: BaseCheck | None = None

    def ask(self, sprint: str) -> None:
        self.forget(sprint)
        self._asked.add(sprint)

    def forget(self, sprint: str) -> None:
        """As when its work reaches the gate, which then says all that there is to say about the target."""
        self._asked.discard(sprint)
        self._red.pop(sprint, None)
        self.ctx.store.set_notice(f"base {sprint}", "")

    def steer(self, gate_is_wanted: bool) -> None:
        if check := self._running:
            check.in_the_way |= gate_is_wanted
            check.pointless |= not (gate_is_wanted or self._has_workers(check.sprint.name))
            check.pointless |= check.settings != self._settings(check.sprint.name)
        for name, red in list(self._red.items()):
            if red.settings != self._settings(name) or self.watch.tip(red.sprint) not in (None, red.tip):
                self.ask(name)

    def begin(self) -> BaseCheck | None:
        due = (name for name in sorted(self._asked) if self.ctx.config(name).gate.check and self._has_workers(name))
        if name := next(due, None):
            self._asked.remove(name)
            self._running = BaseCheck(self.ctx.store.sprints[name], self._settings(name))
        return self._running

    def end(self, error: Exception | None = None) -> None:
        check, self._running = self._running, None
        assert check
        name, target, verdict = check.sprint.name, check.sprint.target, check.verdict
        if error:
            self.ctx.store.log("gate", f"{target} could not be checked: {error}", sprint=name)
        elif verdict is None:
            if check.interrupted():
                self._asked.add(name)
        elif not verdict.passed:
            self._red[name] = check
            text = (
                f"The target {target} is already red at {short(check.tip)}, before any task: {verdict.what}. "
                f"Only work that fixes it can land. To see why, run: devspace doctor --try"
            )
            self.ctx.store.set_notice(f"base {name}", text + _ending(verdict), name)
        elif flake := verdict.flake:
            self.ctx.store.log("flaky", f"On {target}, {flake.as_flake}.{_ending(flake)}", sprint=name)

    def _has_workers(self, sprint: str) -> bool:
        return any(task.at_work and task.sprint == sprint for task in self.ctx.store.tasks.active())

    def _settings(self, sprint: str) -> object:
        return landing_settings(self.ctx.config(sprint))


def _ending(verdict: Verdict) -> str:
    ending = " / ".join(verdict.output.splitlines()[-_SHOWN_LINES:])[-400:]
    return f" (its output ends: {ending})" if ending else ""
