"""The step that works out which tasks are blocked, held or ready, and starts the chosen ones."""

import time
from collections import Counter

import psutil

from devspace.supervisor.core import transitions
from devspace.supervisor.core.status import UNDER_WAY, AtDialog, Blocked, Held, RateLimited, Ready, State, Unstarted
from devspace.supervisor.core.task import Sprint, Task
from devspace.supervisor.ledger.graph import chain_lengths
from devspace.supervisor.machines.sharing import Sharing
from devspace.supervisor.runs.slots import Slot, take_slot
from devspace.supervisor.spend import caps
from devspace.supervisor.sprints.cutting import has_target
from devspace.supervisor.sprints.ledgers import Ledgers
from devspace.supervisor.sprints.scheduler import Room, choose
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.preflight import disk_is_full
from devspace.supervisor.system.text import plural
from devspace.supervisor.workers.agents import next_adapter
from devspace.supervisor.workers.context import Context
from devspace.supervisor.workers.launcher import Launcher, new_worker, take_over_worker

SLOT_PATIENCE = 10
"""Seconds for which a task that waits for a person keeps its slot."""
_LOOK_AGAIN = 0.5
_HEAVY_RUNS = "another heavy task is running on this machine"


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
        self.named: dict[tuple[str, str], Task] = {}
        """By group and id, as of this round."""
        self.chains: tuple[object, dict[int, int]] = (None, {})

    def reconcile(self) -> None:
        tasks = self.store.current()
        self.delayed.clear()
        self.no_room.clear()
        with self.store.transaction():
            self._sort_out(tasks)
        self._keep_slots(tasks)
        self._start([task for task in tasks if task.state is State.READY], tasks)

    def _sort_out(self, tasks: list[Task]) -> None:
        self.named = {(task.group, task.id): task for task in tasks}
        for task in tasks:
            if isinstance(task.status, RateLimited) and time.time() >= task.not_before:
                transitions.requeue(self.store, task, "trying the provider again")
            if not isinstance(task.status, Unstarted):
                continue
            if reason := self._why_blocked(task):
                if task.status != Blocked(reason=reason):
                    transitions.block(self.store, task, reason)
            elif task.needs_approval(self.store.sprints[task.sprint]):
                again = "each run needs approval" if task.started_at else "it needs approval"
                if not isinstance(task.status, Held):
                    transitions.hold(self.store, task, f"external: {again}")
            elif task.state is not State.READY:
                transitions.wait_to_start(self.store, task)

    def _why_blocked(self, task: Task) -> str:
        if (issue := self.store.sprints[task.sprint].issue) and issue.waits_for:
            return f"waits for {', '.join(issue.waits_for)} to be closed"
        needed = [(name, self.named.get((task.group, name))) for name in task.spec.depends]
        # What a follow-up builds on had landed, and may since have been tidied out of the ledger.
        needed = [(name, other) for name, other in needed if other or not task.follows]
        if unmet := [(name, other) for name, other in needed if not other or other.state is not State.LANDED]:
            lost = [name for name, other in unmet if other and other.state in (State.FAILED, State.KILLED)]
            return f"{', '.join(lost)} did not land" if lost else f"waits for {', '.join(name for name, _ in unmet)}"
        # Work that landed on another branch is of use only once it is in the source.
        apart = (other for _, other in needed if other and other.sprint != task.sprint and not task.worker)
        unshipped = [other.id for other in apart if not self._is_in_reach(other, task)]
        return f"waits for {', '.join(unshipped)} to be shipped" if unshipped else ""

    def _is_in_reach(self, landed: Task, task: Task) -> bool:
        theirs = self.store.sprints[landed.sprint]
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
        for task in self.store.tasks.values():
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

    def _start(self, ready: list[Task], tasks: list[Task]) -> None:
        capped = {name: self._sprint_cap(self.store.sprints[name]) for name in {task.sprint for task in ready}}
        for name in {*capped, *(topic[4:] for topic in self.store.notices() if topic.startswith("cap "))}:
            self.store.set_notice(f"cap {name}", capped.get(name, "") and f"{name}: {capped[name]}", name)
        at_dialog = {task.begun.conversation.agent: task for task in tasks if _is_stuck_at_start_up(task)}
        candidates = [task for task in ready if self._may_start(task, capped[task.sprint], at_dialog)]
        shortage = self._shortage() if candidates else ""
        self.store.set_notice("shortage", shortage and f"Nothing new starts while {shortage}.")
        if not candidates:
            return
        if shortage:
            for task in candidates:
                self._delay(task, shortage)
            return
        holding = [task for task in tasks if self._holds_slot(task)]
        claiming = [task for task in candidates if self.sharing.claiming(task)]
        self.delayed.update(task.sprint for task in claiming)
        under_way = [task for task in tasks if task.state in UNDER_WAY] + claiming
        candidates = [task for task in candidates if not self.sharing.claiming(task)]
        while candidates:
            choice = choose(candidates, under_way, self._chains(tasks), self._room(holding))
            started = [task for task in choice.start if self._begin(task)]
            holding += started
            under_way += started
            chosen = {task.serial for task in choice.start}
            candidates = [task for task in candidates if task.serial not in chosen]
            for task in candidates:
                if task.sprint in self.no_room:
                    self._not_yet(task, self.no_room[task.sprint])
            candidates = [task for task in candidates if task.sprint not in self.no_room]
            # A task that could not start after all leaves room for another.
            if len(started) == len(chosen):
                with self.store.transaction():
                    for task in candidates:
                        self._not_yet(task, choice.why_not.get(task.serial, ""))
                if any(self._holds_slot(task) or task.state is State.LANDING for task in under_way):
                    self.delayed.update(task.sprint for task in candidates)
                break

    def _sprint_cap(self, sprint: Sprint) -> str:
        return caps.sprint_over_cap(self.store.db, sprint, self.ctx.config(sprint.name))

    def _pause_at_cap(self, task: Task) -> bool:
        if cap := caps.over_cap(self.store, task, self.ctx.config(task.sprint)):
            transitions.reach_cap(self.store, task, cap)
        return bool(cap)

    def _may_start(self, task: Task, sprint_cap: str, at_dialog: dict[str, Task]) -> bool:
        sprint = self.store.sprints[task.sprint]
        if not (sprint.active or task.wanted):
            self._not_yet(task, "the sprint is not running")
        elif task.worker and self._pause_at_cap(task):
            return False
        elif sprint_cap:
            transitions.wait_for_budget(self.store, task, sprint_cap)
        elif not task.wanted and (stuck := at_dialog.get(task.spec.agent or self.ctx.config(task.sprint).agent)):
            self._not_yet(task, f"it would meet the start-up dialog that {stuck.id} is stuck on")
        elif time.time() < task.not_before:
            self.delayed.add(task.sprint)
            self.ctx.wake_in(task.not_before - time.time())
        elif not has_target(
            self.ctx, task, filter(None, (self.named.get((task.group, name)) for name in task.spec.depends))
        ):
            self.delayed.add(task.sprint)
        elif task.follows and not take_over_worker(self.store, task):
            self._delay(task, f"the worktree of {task.follows} is still being put away")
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
            sprint.group: max((sprint.workers or self.ctx.config(name).workers) - used[sprint.group], 0)
            for name, sprint in self.store.sprints.items()
            if sprint.active or (used[name] and not sprint.is_spawned)
        }
        most = self.ctx.config().limits.repository_workers
        total = None if most is None else max(most - len(holding), 0)
        return Room(free, total, not any(task.spec.heavy for task in holding))

    def _chains(self, tasks: list[Task]) -> dict[int, int]:
        if self.chains[0] != (edition := (self.ledgers.editions, len(tasks))):
            lengths: dict[int, int] = {}
            for name in {task.group for task in tasks}:
                open_tasks = [task for task in tasks if task.group == name and task.state is not State.LANDED]
                by_id = chain_lengths([task.spec for task in open_tasks])
                lengths |= {task.serial: by_id[task.id] for task in open_tasks}
            self.chains = (edition, lengths)
        return {task.serial: self.chains[1].get(task.serial, 1) for task in tasks if task.state is State.READY}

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
        live = (other for other in self.store.tasks.values() if other.is_live and other.begun.conversation.home)
        holders = [other for other in live if other.begun.conversation.agent == agent]
        for other in holders:
            if other.begun.run.idle and other.state is not State.RUNNING and other.keeps_agent:
                other.begun.run.end()
                self.store.save(other)
        if holders and all(other.state is State.WAITING and other.keeps_agent for other in holders):
            self._not_yet(task, f"its agent's home is held by {holders[0].id}, which waits for a person")
        else:
            self._delay(task, "no home of its agent is free")

    def _await_remote(self, task: Task) -> None:
        cut_off = self.sharing.cut_off(task.sprint)
        self.no_room[task.sprint] = cut_off or "it is not claimed yet"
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
