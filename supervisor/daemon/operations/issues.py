"""Operations that make tasks of GitHub issues. Each loads what it needs of `github/`, so that a start does not."""

from dataclasses import replace

from devspace.supervisor.config.schema import Config
from devspace.supervisor.core.issue import Tracker, Watch, issue_key
from devspace.supervisor.core.records import read_record
from devspace.supervisor.core.status import Paused
from devspace.supervisor.daemon.operations.base import checked
from devspace.supervisor.daemon.operations.tasks import TaskOperations
from devspace.supervisor.spend.explain import dollars, spent_dollars
from devspace.supervisor.spend.totals import watched_today
from devspace.supervisor.system.errors import DevspaceError


class IssueOperations(TaskOperations):
    async def spawn_issue(self, number: int, text: str, agent: str | None, model: str | None) -> str:
        from devspace.supervisor.github.issues import IssueReader
        from devspace.supervisor.github.taking import WATCH, take

        more = f"\n\nThe person supervising you adds:\n{checked(text, 'text')}" if text else ""
        config, tracker = await self._tracker(agent)
        self._require_not_under_way(tracker, number)
        self.ctx.environments.setdefault(WATCH, self.caller.environment)
        reader = IssueReader(tracker, self.gate.sharing.remote(WATCH, tracker.remote), self.caller.environment)
        found = await self.ctx.in_thread(lambda: reader.one(number, config.github.label))
        self._require_not_under_way(tracker, number)
        found = replace(found, spec=replace(found.spec, details=found.spec.details + more, agent=agent, model=model))
        task = take(self.ctx, found, self.caller.repo, self.caller.environment, by_watch=False)
        return (await self._with_its_branch(task)).key

    async def watch(self, agent: str | None, model: str | None) -> str:
        from devspace.supervisor.github.taking import WATCH, under_way

        config, tracker = await self._tracker(agent)
        repo, settings = self.caller.repo, config.github
        self.ctx.environments[WATCH] = self.caller.environment
        watch = Watch(tracker, settings.label, settings.daily_usd, str(repo.root), repo.subfolder, agent, model)
        with self.store.transaction():
            self.store.save_record(Watch, watch)
            # What `stop` paused goes on, as it does when a sprint is run again.
            for sprint, issue in under_way(self.store):
                if issue.under_daily_cap and sprint.paused:
                    self.ctx.environments[sprint.name], sprint.paused = self.caller.environment, False
                    for task in self.store.current(sprint.name):
                        if isinstance(task.status, Paused):
                            self._carry_on(task)
                    sprint.active, sprint.settled = True, False
                    self.store.save_sprint(sprint)
        spent = spent_dollars(watched_today(self.store.db))
        return (
            f"Watching {tracker.repository.full_name} for issues labelled {settings.label}. Their tasks may spend "
            f"{dollars(settings.daily_usd)} in any 24 hours (github.daily_usd), and have spent {spent}."
        )

    def stop_watching(self) -> str:
        from devspace.supervisor.github.taking import under_way

        if not read_record(self.store.db, Watch):
            return "No issues are being watched."
        self.store.save_record(Watch, None)
        going = " Work that has already started continues; to pause it, run: devspace stop" * bool(
            under_way(self.store)
        )
        return f"Stopped watching issues.{going}"

    async def _tracker(self, agent: str | None) -> tuple[Config, Tracker]:
        from devspace.supervisor.github.issues import find_tracker

        def examine() -> tuple[Config, Tracker]:
            config = self._require_spawnable(agent, from_github=True)
            return config, find_tracker(self.caller.repo, config.gate.remote or "origin", self.caller.environment)

        return await self.ctx.in_thread(examine)

    def _require_not_under_way(self, tracker: Tracker, number: int) -> None:
        from devspace.supervisor.github.taking import under_way

        for sprint, issue in under_way(self.store):
            if issue.key == issue_key(tracker, number):
                hint = f"To see its progress, run: devspace report {sprint.name}"
                raise DevspaceError(f"The issue #{number} has a task already: {sprint.name}.", hint)
