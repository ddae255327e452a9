"""What a stage is given: a submission merged with the target, and the means to run commands and record evidence."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Self

from devspace.supervisor.config.schema import Config
from devspace.supervisor.core.task import SUBMISSION, Evidence, Flag, Opinion, Spec, Task
from devspace.supervisor.gate.checks import Verdict
from devspace.supervisor.gate.history import in_batch, landing_message
from devspace.supervisor.gate.landing import Lander
from devspace.supervisor.gate.outcomes import Undecided
from devspace.supervisor.system.commits import Draft
from devspace.supervisor.system.git import Git
from devspace.supervisor.system.text import one_line
from devspace.supervisor.workers.agents import successor
from devspace.supervisor.workspaces.copies import brought
from devspace.supervisor.workspaces.merging import Merge


@dataclass(frozen=True, eq=False)
class Submission:
    """What the gate needs of a task, fixed at the moment that it joins a round."""

    serial: int
    key: str
    spec: Spec
    commit: str
    message: str
    approved: bool
    """A person has approved this commit."""
    copied: frozenset[str]
    """The private files that its worktree was given."""
    evidence: tuple[Evidence, ...]
    """What came with this commit, and what an earlier round found about it."""
    opinion: Opinion | None
    last_chance: bool
    """One more refusal would fail the task."""
    external: bool
    no_change: str
    sent_back_by: tuple[str, ...]
    to_merge: str = ""
    from_github: bool = False

    @classmethod
    def of(cls, task: Task, config: Config) -> Self:
        return cls(
            serial=task.serial,
            key=task.key,
            spec=task.spec,
            commit=task.submitted,
            message=landing_message(task, config.gate),
            approved=task.reviewed,
            copied=frozenset(brought(task.worker.files.worktree) if task.worker else ()),
            evidence=tuple(task.evidence),
            opinion=task.opinion,
            last_chance=task.attempts + 1 >= config.gate.attempts and not successor(task, config),
            external=task.external,
            no_change=task.no_change,
            sent_back_by=tuple(task.sent_back_by),
            to_merge=task.to_merge,
            from_github=task.from_github,
        )

    def renewed(self, evidence: Sequence[Evidence]) -> list[Evidence]:
        """This round's evidence, and what no later round could find again."""
        lasting = (found for found in self.evidence if found.stage == SUBMISSION or found.flag is Flag.FLAKY)
        return [*(found for found in lasting if found not in evidence), *evidence]

    def stands_for(self, task: Task) -> bool:
        """Whether the task still offers this commit, and is still to be judged by the same terms."""
        terms = attrgetter("files", "touches", "verify", "drops_tests", "category")
        return task.at_gate and task.submitted == self.commit and terms(task.spec) == terms(self.spec)


@dataclass
class Candidate:
    """For the round's thread. It is made anew, and its stages run again, whenever what lies under it changes."""

    submission: Submission
    lander: Lander
    tip: str
    """Of the target, once the batches ahead have landed."""
    onto: str
    """The commit that it is merged with: the tip, or the work before it in the batch."""
    merged: Merge
    changed: dict[str, bool]
    """Each path that differs from `before`, and whether the change does more than add lines."""
    brought_in: str = ""
    """The commit that the task was to merge, while `onto` lacks it. Its changes are not the worker's to answer for."""
    with_brought_in: str = ""
    """The tree of git's own merge of that and `onto`, with any conflict markers."""
    keeps_history: bool = True
    """Whether the worker's own commits land with it."""
    own_commits: dict[str, Draft] = field(default_factory=dict)
    """Those of them that are made again first, to be signed or renamed."""
    message: str = ""
    """As the project's hook left it."""
    evidence: list[Evidence] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    """Why stages have asked for a person."""

    @property
    def spec(self) -> Spec:
        return self.submission.spec

    @property
    def config(self) -> Config:
        return self.lander.setting.config

    @property
    def git(self) -> Git:
        return self.lander.branch.repo.git

    @property
    def target(self) -> str:
        return self.lander.branch.name

    @property
    def tree(self) -> str:
        return self.merged.tree

    @property
    def before(self) -> str:
        """What the work is compared with."""
        return self.with_brought_in or self.onto

    def commit(self, batched: bool = False) -> str:
        """The one that would land. With `batched`, it says that it is checked only along with later work."""
        committer, parents = self.lander.committer, [self.onto]
        if self.keeps_history:
            parents.append(committer.copy(self.own_commits, self.submission.commit))
        # Squashed, a trailer stands for the parent. GitHub goes by the parents alone.
        elif self.brought_in and (not self.config.gate.squash or self.lander.sprint.pull_request):
            parents.append(self.brought_in)
        return committer.commit(Draft(self.tree, tuple(parents), in_batch(self.message) if batched else self.message))

    def commit_of(self, tree: str) -> str:
        """A commit that never lands, for running a command on a tree of a stage's making."""
        draft = Draft(tree, (self.onto,), f"Trial of {self.submission.key}\n")
        return self.lander.committer.commit(draft, signed=False)

    def note(self, stage: str, text: str, flag: Flag | None = None, details: str = "") -> None:
        if (found := Evidence(stage, one_line(text, 500), flag, details)) not in self.evidence:
            self.evidence.append(found)

    def run(self, stage: str, commit: str, command: str | None = None) -> Verdict:
        """Run the check, or another command in its place. Red means that it failed twice."""
        verdict = self.lander.check(commit, command=command)
        self.note_flake(stage, verdict)
        return verdict

    def note_flake(self, stage: str, verdict: Verdict) -> None:
        if flake := verdict.flake:
            self.note(stage, flake.as_flake, Flag.FLAKY, flake.output)

    def undecided(self, why: str, verdict: Verdict) -> Undecided:
        reason = f"{why}. To try again now, run: devspace resume {self.submission.key}"
        return Undecided(reason, verdict.output, self.tip, verdict.hung)
