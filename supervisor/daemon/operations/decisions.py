"""A person's yes or no to an external task, or to a diff under review."""

from devspace.supervisor.core.task import NOT_BEGUN, Cause, State
from devspace.supervisor.daemon.callers import approval_for
from devspace.supervisor.daemon.operations.base import Operations, checked, standing
from devspace.supervisor.system.errors import DevspaceError


class Decisions(Operations):
    def approve(self, task: str, seen: str | None) -> str:
        found = self._open_task(task)
        if seen and seen not in (found.spec.edition, found.submitted):
            raise DevspaceError(f"{found.id} has changed since you looked at it.", "Look again, then approve.")
        if found.cause is Cause.REVIEW:
            self._wake(found)
            return self.station.approve(found)
        if not (found.external and found.state in NOT_BEGUN):
            raise DevspaceError(f"{found.id} is {standing(found)}, and needs no approval.")
        found.approval = approval_for(found, self.store.sprints[found.sprint])
        self.store.log("approved", found.spec.title, found)
        self._wake(found)
        return f"Approved one run of {found.id}: {found.spec.title}\n{found.spec.details}".strip()

    def reject(self, task: str, comments: str) -> str:
        found = self._open_task(task)
        if found.cause is Cause.REVIEW:
            self._wake(found)
            return self.station.reject(found, comments and checked(comments, "comment"))
        if not (found.external and found.state in NOT_BEGUN):
            raise DevspaceError(f"{found.id} is {standing(found)}, and waits for no decision.")
        found.approval = ""
        self.store.move(found, State.KILLED, f"rejected by a person. {comments}")
        return f"Rejected {found.id}. It will not run, nor will what depends on it."
