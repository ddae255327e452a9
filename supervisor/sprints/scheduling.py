"""The step that works out which tasks are blocked, held or ready, and starts the chosen ones."""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from itertools import islice, takewhile

import psutil

from devspace.supervisor.core import transitions
from devspace.supervisor.core.status import (
    UNDER_WAY,
    AtDialog,
    Blocked,
    Held,
    RateLimited,
    Ready,
    State,
    Unfunded,
    Unstarted,
)
from devspace.supervisor.core.task import Task
from devspace.supervisor.core.task_table import in_ledger_order
from devspace.supervisor.ledger.graph import chain_lengths
from devspace.supervisor.machines.sharing import Sharing
from devspace.supervisor.runs.slots import Slot, take_slot
from devspace.supervisor.spend import caps
from devspace.supervisor.sprints.cutting import has_target
from devspace.supervisor.sprints.ledgers import Ledgers
from devspace.supervisor.sprints.scheduler import Room, choose, urgency
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.preflight import disk_is_full
from devspace.supervisor.system.text import plural
from devspace.supervisor.workers.agents import next_adapter
from devspace.supervisor.workers.context import Context
from devspace.supervisor.workers.launcher import Launcher, new_worker, take_over_worker

SLOT_PATIENCE = 10
"""Seconds for which a task that waits for a person keeps its slot."""
_LOOK_AGAIN = 0.5
_AT_FIRST = 8
_HEAVY_RUNS = "another heavy task is running on this machine"
Lines = dict[str, Collection[Task]]


class Scheduling:
    def __init__(self, ctx: Context, ledgers: Ledgers, launcher: Launcher, sharing: Sharing) -> None:
        self.ctx = ctx
        self.store = ctx.store
        self.ledgers = ledgers
        self.launcher = launcher
        self.sharing = sharing
        self.slots: dict[int, list[Slot]] = {}
        self.delayed: set[str] = set()
        """Sprints with a ready task that waits for something that will pass by itself."""
        self.no_room: dict[str, str] = {}
        """A refusal in this round that would meet every other task of the sprint too."""
        self.refusals: dict[str, Ready | Unfunded] = {}
        """The status for the rest of a sprint's line in this round, which then need not be tried."""
        self.told: dict[str, Ready | Unfunded] = {}
        """The status that the rest of each line was given in the last round."""
        self.tried: list[int] = []
        """The tasks at the front of the lines then, each of which may have been given a reason of its own."""
        self.shortage = ""
        self.chains: tuple[object, dict[int, int]] = (None, {})

    def reconcile(self) -> None:
        self.delayed.clear()
        self.no_room.clear()
        self.refusals.clear()
        self.shortage = ""
        stirred = self.store.tasks.take_stirred()
        with self.store.transaction():
            for task in in_ledger_order((*self.store.tasks.active(), *stirred)):
                self._sort_out(task)
        lines = self.store.tasks.lines(self._urgency)
        tried = self._go_through(lines)
        self._tell_the_rest(lines, tried, stirred)
        self.store.set_notice("shortage", self.shortage and f"Nothing new starts while {self.shortage}.")

    def _go_through(self, lines: Lines) -> dict[int, Task]:
        """Each sprint's line is tried from the front, and only until the sprint has no room. Returns what was tried."""
        tasks, active = self.store.tasks, self.store.tasks.active()
        fronts = (task for name, line in lines.items() for task in self._front(name, line, active))
        first = (*active, *(tasks[serial] for serial in self.slots), *fronts)
        tried = {task.serial: task for task in in_ledger_order(first)}
        self._keep_slots([*tried.values()])
        ready = [task for task in tried.values() if task.state is State.READY]
        capped = self._sprint_caps({task.sprint for task in ready})
        self._start(ready, [*tried.values()], capped)
        for name, line in lines.items():
            while name not in self.refusals:
                if not (more := [*islice((task for task in line if task.serial not in tried), len(tried))]):
                    break
                tried |= {task.serial: task for task in more}
                self._start(more, [*tried.values()], capped)
        return tried

    def _front(self, sprint: str, line: Collection[Task], active: list[Task]) -> Iterator[Task]:
        """The first few, and all that come before an active task that is ready too, such as a retried one."""
        rivals = (task for task in active if task.sprint == sprint and task.state is State.READY)
        last, rest = max(map(self._urgency, rivals), default=()), iter(line)
        yield from islice(rest, _AT_FIRST)
        yield from takewhile(lambda task: self._urgency(task) < last, rest)

    def _urgency(self, task: Task) -> tuple[int, ...]:
        return urgency(self._chains(), task)

    def _tell_the_rest(self, lines: Lines, tried: dict[int, Task], stirred: list[Task]) -> None:
        """Why they wait. Those that have been told so already are not looked at."""
        left_behind = (self.store.tasks[serial] for serial in self.tried if serial not in tried)
        untold = [task for task in (*stirred, *left_behind) if task.sprint in self.refusals]
        for name, status in self.refusals.items():
            untold += lines.get(name, ()) if self.told.get(name) != status else ()
        with self.store.transaction():
            for task in untold:
                if task.state is State.READY and not task.dropped and task.serial not in tried:
                    status = self.refusals[task.sprint]
                    tell = transitions.wait_for_budget if isinstance(status, Unfunded) else transitions.wait_to_start
                    tell(self.store, task, status.reason)
        self.told, self.tried = dict(self.refusals), [*tried]

    def _sort_out(self, task: Task) -> None:
        if isinstance(task.status, RateLimited) and time.time() >= task.not_before:
            transitions.requeue(self.store, task, "trying the provider again")
        if not isinstance(task.status, Unstarted):
            return
        if reason := self._why_blocked(task):
            if task.status != Blocked(reason=reason):
                transitions.block(self.store, task, reason)
        elif task.needs_approval(self.store.sprints[task.sprint]):
            needs = "each run needs approval" if task.started_at else "it needs approval"
            if not isinstance(task.status, Held):
                transitions.hold(self.store, task, f"{needs} (an external task)")
        elif task.state is not State.READY:
            transitions.wait_to_start(self.store, task)

    def _why_blocked(self, task: Task) -> str:
        if (issue := self.store.sprints[task.sprint].issue) and issue.waits_for:
            return f"waits for {', '.join(issue.waits_for)} to be closed"
        named = self.store.tasks.standings(task.group, task.spec.depends)
        needed = [(name, named.get(name)) for name in task.spec.depends]
        # What a follow-up builds on had landed, and may since have been tidied out of the ledger.
        needed = [(name, other) for name, other in needed if other or not task.follows]
        if unmet := [(name, other) for name, other in needed if not other or other.state is not State.LANDED]:
            lost = [name for name, other in unmet if other and other.state in (State.FAILED, State.KILLED)]
            return f"{', '.join(lost)} did not land" if lost else f"waits for {', '.join(name for name, _ in unmet)}"
        # Work that landed on another branch is of use only once it is in the source.
        apart = ((name, other) for name, other in needed if other and other.sprint != task.sprint and not task.worker)
        unshipped = [name for name, other in apart if not self._is_in_reach(other.sprint, task)]
        return f"waits for {', '.join(unshipped)} to be shipped" if unshipped else ""

    def _is_in_reach(self, sprint: str, task: Task) -> bool:
        theirs = self.store.sprints[sprint]
        return bool(theirs.shipped_as) or theirs.target == self.store.sprints[task.sprint].target

    def _not_yet(self, task: Task, reason: str) -> None:
        # Said of every waiting task in every round, and a transition would clean and mask the reason each time.
        if task.status != Ready(task.not_before, reason=reason):
            transitions.wait_to_start(self.store, task, reason)

    def _holds_slot(self, task: Task) -> bool:
        if task.state is State.READY:
            return self.sharing.claiming(task)
        if not task.at_work:
            return False
        return task.state is State.RUNNING or (task.is_live and time.time() - task.since < SLOT_PATIENCE)

    def _keep_slots(self, tasks: list[Task]) -> None:
        holding = {task.serial for task in tasks if self._holds_slot(task)}
        for task in tasks:
            # A worker that was adopted, or whose question was answered, counts again whatever the limit.
            if task.serial in holding and task.serial not in self.slots:
                self._take_slots(task, regardless=True)
        for serial in self.slots.keys() - holding:
            self._release(serial)

    def adopt(self) -> None:
        """Take over the slots that an earlier supervisor gave its runners, so that they can be released."""
        for task in self.store.tasks.active():
            if task.is_live:
                self._take_slots(task, regardless=True)

    def _take_slots(self, task: Task, regardless: bool = False) -> str:
        """Why the machine has no room for the task, or nothing."""
        limit = self.ctx.config(task.sprint).limits.machine_workers
        needs = [("workers", limit, f"the machine's limit of {plural(limit or 0, 'worker')} is reached")]
        if task.spec.heavy:
            needs.append(("heavy", 1, _HEAVY_RUNS))
        taken = self.slots.setdefault(task.serial, [])
        for pool, most, refusal in needs:
            slot = take_slot(None if regardless else most, pool, f"{self.ctx.repo.id}-{task.serial}")
            if slot is None:
                self._release(task.serial)
                return refusal
            taken.append(slot)
        return ""

    def _release(self, serial: int) -> None:
        for slot in self.slots.pop(serial, []):
            slot.release()

    def _sprint_caps(self, names: set[str]) -> dict[str, str]:
        """Why each may spend no more, or nothing."""
        sprints = self.store.sprints
        capped = {name: caps.sprint_over_cap(self.store.db, sprints[name], self.ctx.config(name)) for name in names}
        for name in {*capped, *(topic[4:] for topic in self.store.notices() if topic.startswith("cap "))}:
            self.store.set_notice(f"cap {name}", capped.get(name, "") and f"{name}: {capped[name]}", name)
        return capped

    def _start(self, ready: list[Task], tasks: list[Task], capped: dict[str, str]) -> None:
        at_dialog = {task.begun.conversation.agent: task for task in tasks if _is_stuck_at_start_up(task)}
        candidates = [task for task in ready if self._may_start(task, capped[task.sprint], at_dialog)]
        if not candidates:
            return
        if shortage := self._shortage():
            self.shortage = shortage
            for task in candidates:
                self._delay(task, shortage)
                self._refuse({task.sprint: shortage})
            return
        holding = [task for task in tasks if self._holds_slot(task)]
        claiming = [task for task in candidates if self.sharing.claiming(task)]
        self.delayed.update(task.sprint for task in claiming)
        under_way = [task for task in tasks if task.state in UNDER_WAY] + claiming
        candidates = [task for task in candidates if not self.sharing.claiming(task)]
        while candidates:
            choice = choose(candidates, under_way, self._chains(), self._room(holding))
            started = [task for task in choice.start if self._begin(task)]
            holding += started
            under_way += started
            chosen = {task.serial for task in choice.start}
            candidates = [task for task in candidates if task.serial not in chosen]
            for task in candidates:
                if task.sprint in self.no_room:
                    self._not_yet(task, self.no_room[task.sprint])
            candidates = [task for task in candidates if task.sprint not in self.no_room]
            self._refuse(self.no_room)
            # A task that could not start after all leaves room for another.
            if len(started) == len(chosen):
                self._refuse(choice.no_room)
                with self.store.transaction():
                    for task in candidates:
                        self._not_yet(task, choice.why_not.get(task.serial, ""))
                if any(self._holds_slot(task) or task.state is State.LANDING for task in under_way):
                    self.delayed.update(task.sprint for task in candidates)
                break

    def _refuse(self, reasons: dict[str, str]) -> None:
        for name, reason in reasons.items():
            self.refusals.setdefault(name, Ready(reason=reason))

    def _pause_at_cap(self, task: Task) -> bool:
        if cap := caps.over_cap(self.store, task, self.ctx.config(task.sprint)):
            transitions.reach_cap(self.store, task, cap)
        return bool(cap)

    def _may_start(self, task: Task, sprint_cap: str, at_dialog: dict[str, Task]) -> bool:
        sprint = self.store.sprints[task.sprint]
        if not (sprint.active or task.wanted):
            self.refusals[task.sprint] = Ready(reason="the sprint is not running")
            self._not_yet(task, self.refusals[task.sprint].reason)
        elif task.worker and self._pause_at_cap(task):
            return False
        elif sprint_cap:
            self.refusals.setdefault(task.sprint, Unfunded(reason=sprint_cap))
            transitions.wait_for_budget(self.store, task, sprint_cap)
        elif not task.wanted and (stuck := at_dialog.get(task.spec.agent or self.ctx.config(task.sprint).agent)):
            self._not_yet(task, f"it would stop at the same start-up dialog that {stuck.id} is stuck on")
        elif time.time() < task.not_before:
            self.delayed.add(task.sprint)
            self.ctx.wake_in(task.not_before - time.time())
        elif not has_target(self.ctx, task, self.store.tasks.named(task.group, task.spec.depends)):
            self.delayed.add(task.sprint)
        elif task.follows and not take_over_worker(self.store, task):
            self._delay(task, f"the worktree of {task.follows} is still being cleaned up")
        else:
            return True
        return False

    def _shortage(self) -> str:
        least = self.ctx.config().limits.free_memory_mb
        if psutil.virtual_memory().available < least << 20:
            return f"less than {least} MB of memory is free (limits.free_memory_mb)"
        return "the disk is full" if disk_is_full(self.ctx.repo) else ""

    def _room(self, holding: list[Task]) -> Room:
        used = Counter(task.group for task in holding)
        free = {
            sprint.group: max((sprint.workers or self.ctx.config(sprint.name).workers) - used[sprint.group], 0)
            for sprint in self.store.open_sprints()
            if sprint.active or (used[sprint.name] and not sprint.is_spawned)
        }
        most = self.ctx.config().limits.repository_workers
        total = None if most is None else max(most - len(holding), 0)
        return Room(free, total, not any(task.spec.heavy for task in holding))

    def _chains(self) -> dict[int, int]:
        if self.chains[0] is not (edition := self.store.tasks.edition):
            groups = defaultdict(list)
            for task in self.store.tasks.in_memory():
                if not task.dropped and task.state is not State.LANDED:
                    groups[task.group].append(task)
            self.chains = (edition, {})
            for tasks in groups.values():
                by_id = chain_lengths([task.spec for task in tasks])
                self.chains[1].update((task.serial, by_id[task.id]) for task in tasks if by_id[task.id] > 1)
        return self.chains[1]

    def _begin(self, task: Task) -> bool:
        """Whether the task now takes a slot."""
        # One that never began here may still have spend, which outlived a lost store.
        if not task.worker and self._pause_at_cap(task):
            return False
        if refusal := self._take_slots(task):
            if refusal != _HEAVY_RUNS:
                self.no_room[task.sprint] = refusal
            self._delay(task, refusal)
            return False
        try:
            has_home = self.launcher.reserve_home(task)
        except DevspaceError as error:
            self._release(task.serial)
            transitions.fail(self.store, task, f"could not start. {error}")
            return False
        if not has_home:
            self._release(task.serial)
            self._await_home(task)
            return False
        if not self.sharing.claim(task):
            if self.sharing.claiming(task):
                self.delayed.add(task.sprint)
                return True
            self._release(task.serial)
            self._await_remote(task)
            return False
        task.worker = task.worker or new_worker(self.ctx.repo, task)
        # In a sprint that is not running, it must still be wanted after a hand-back.
        sprint = self.store.sprints[task.sprint]
        transitions.start(self.store, task, keep_wanted=sprint.is_spawned or not sprint.active)
        return True

    def _await_home(self, task: Task) -> None:
        """An idle agent gives its home up, since its conversation can be resumed. One at a dialog cannot."""
        agent = next_adapter(self.ctx, task).name
        live = (other for other in self.store.tasks.active() if other.is_live and other.begun.conversation.home)
        holders = [other for other in live if other.begun.conversation.agent == agent]
        for other in holders:
            if other.begun.run.idle and other.state is not State.RUNNING and other.keeps_agent:
                other.begun.run.end()
                self.store.save(other)
        if holders and all(other.state is State.WAITING and other.keeps_agent for other in holders):
            self._not_yet(task, f"its agent's home is in use by {holders[0].id}, which waits for a person")
        else:
            self._delay(task, "no home of its agent is free")

    def _await_remote(self, task: Task) -> None:
        cut_off = self.sharing.cut_off(task.sprint)
        self.no_room[task.sprint] = cut_off or "this machine has not claimed it yet"
        self._not_yet(task, self.no_room[task.sprint])
        if not cut_off:
            self.delayed.add(task.sprint)

    def _delay(self, task: Task, reason: str) -> None:
        self._not_yet(task, reason)
        self.delayed.add(task.sprint)
        self.ctx.wake_in(_LOOK_AGAIN)


def _is_stuck_at_start_up(task: Task) -> bool:
    """In the user's own home, which the agent's other workers share."""
    return isinstance(task.status, AtDialog) and not (task.begun.run.heard_from or task.begun.conversation.home)
