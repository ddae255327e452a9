"""`doctor --try`: runs the project's commands as the gate would, then breaks the source to see that the check fails."""

import contextlib
import fcntl
import os
import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec.structs import replace

from devspace.supervisor.agents.adapter import Finding
from devspace.supervisor.agents.registry import sandbox_is_due
from devspace.supervisor.config.detection.proposal import ASIDE, propose
from devspace.supervisor.config.loading import load_config
from devspace.supervisor.config.schema import Config
from devspace.supervisor.gate.checks import Checker, Checkers, Colour, Setting, Step, Verdict
from devspace.supervisor.gate.commit_hook import CommitHook, settings_in
from devspace.supervisor.gate.subject_check import refusal_of_subject
from devspace.supervisor.system import preflight
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.git import NOT_INTO_NESTED
from devspace.supervisor.system.repo import Repo, private_dir
from devspace.supervisor.system.shell import shell_command
from devspace.supervisor.system.text import one_line, plural
from devspace.supervisor.workspaces.copies import named_files

_LANGUAGES = {
    "Python": "py",
    "JavaScript or TypeScript": "js jsx cjs mjs ts tsx cts mts vue svelte",
    "Rust": "rs",
    "Go": "go",
    "Ruby": "rb",
    "JVM": "java kt scala",
    "C or C++": "c cc cpp cxx",
    "C#": "cs",
    "Elixir": "ex",
    "PHP": "php",
    "Swift": "swift",
    "shell": "sh bash",
}
_LANGUAGE_OF = {f".{suffix}": name for name, suffixes in _LANGUAGES.items() for suffix in suffixes.split()}
# With a test or a tool's settings broken too, a check would fail without ever reading the source.
_NOT_SOURCE = re.compile(
    r"(?:^|/)(?:\.[^/]*|(?:(?:run[_-]?)?tests?|spec|check|build)(?:[._-][^/]*)?\.\w+|[^/]*[._-](?:test|spec|config|conf|setup|d)\.\w+"
    r"|(?:setup|conftest|noxfile|manage|hatch_build|_*version_*|__about__)\.py)$"
)
_BROKEN = "<?php )]} broken on purpose, by devspace doctor --try\n"
"""A syntax error in each of those languages."""
_FOLDER = "trial"
_SMALLEST_SHARE = 0.2
"""A language with less of the source than this is not tried."""


def try_commands(repo: Repo, report: Callable[[Finding], None], begin: Callable[[str], None]) -> None:
    """`begin` is told of each slow step as it starts. The checkout, its index and its branches are not touched."""
    preflight.require_commit(repo)
    with _own_checker(repo) as checker:
        _Trial(repo, checker, report, begin).run()


class _Trial:
    def __init__(
        self, repo: Repo, checker: Checker, report: Callable[[Finding], None], begin: Callable[[str], None]
    ) -> None:
        self.repo, self.checker, self.report, self.begin = repo, checker, report, begin
        self.config = load_config(repo.project)
        self.head = repo.git.run("rev-parse", "HEAD")
        self.steps: list[Step] = []

    def run(self) -> None:
        self.begin(f"commit {self.head[:8]} in a clean workspace")
        verdict = self._check(self.head, first=True)
        if not verdict.unprepared:
            self._try_subject()
        if not verdict.passed:
            self.report(self._failure(verdict))
        elif not self.config.gate.check:
            self.report(Finding("problem", "There is no check to try.", "Set `check` under [gate] in devspace.toml."))
        elif sources := self._sources():
            for rank, (language, files) in enumerate(sources):
                self.report(self._break(language, files, main=rank == 0))
        else:
            text = "No source file in a known language was found to break, so it is unknown whether the check can fail."
            self.report(Finding("warning", text, "Break something by hand, and confirm that the check fails."))

    def _check(self, commit: str, first: bool) -> Verdict:
        """The first is from clean, as for `ship`. The others are as the gate makes them."""

        def on_step(step: Step) -> None:
            self.steps.append(step)
            if first:
                self._show(step)

        self.steps, config = [], self.config
        if config.setup and not first:
            # A build that fails on the broken source would hide a check that cannot.
            config = replace(config, setup=f"{shlex.join(shell_command(config.setup))} || true")
        return self.checker.run(commit, self._setting(config), clean=first, on_step=on_step)

    def _setting(self, config: Config) -> Setting:
        confined = sandbox_is_due(config, [config.agent])
        return Setting(config, dict(os.environ), self.repo, named_files(self.repo, config.copy), confined)

    def _try_subject(self) -> None:
        setting, configured = self._setting(self.config), settings_in(self.repo.git)
        if not (
            hook := CommitHook(Checkers(self.repo, _FOLDER), setting, lambda _: None, lambda: False, configured, {})
        ).exists:
            return
        self.begin("the commit-msg hook, on a task's subject")
        if refusal := refusal_of_subject(hook, self.head, "example", "T-1"):
            self.report(Finding("problem", f"{refusal.message} Tasks would wait, and jobs fail.", refusal.hint))
        else:
            self.report(Finding("ok", "the commit-msg hook accepts a task's subject"))

    def _show(self, step: Step) -> None:
        if step.seconds is None:
            self.begin(f"{step.name}: {step.command}")
        elif step.passed:
            self.report(Finding("ok", f"{step.name} passed in {step.seconds:.1f} s"))

    def _failure(self, verdict: Verdict) -> Finding:
        step = self.steps[-1]
        advice = [
            verdict.output,
            f"Correct `{step.name}` in devspace.toml, or the project.",
        ]
        proposal = propose(self.repo)
        advice += proposal.doubts
        for key in ("install", "setup"):
            if (command := getattr(proposal, key)) and not getattr(self.config, key):
                advice.append(f"There is no `{key}`. This project's files suggest: {command}")
        if self.repo.git.run("status", "--porcelain", NOT_INTO_NESTED, "--", ".", ":!*devspace.toml"):
            advice.append("Your uncommitted changes were not part of this, as workers do not get them either.")
        if step.name == "check":
            advice.append(
                "If it passes in your checkout, it may need a build as `setup`, or an ignored file in `copy`."
            )
        text = f"{step.name} failed after {step.seconds:.1f} s: {verdict.what}"
        return Finding("problem", text, "\n".join(filter(None, advice)))

    def _sources(self) -> list[tuple[str, list[str]]]:
        """The files of each language that matters here, the largest first."""
        by_language, inside = defaultdict(list), f"{self.repo.subfolder}/" if self.repo.subfolder else ""
        for entry in self.repo.git.paths("ls-tree", "-rz", self.head):
            mode, path = entry[:6], entry.partition("\t")[2]
            name, language = path.removeprefix(inside), _LANGUAGE_OF.get(Path(path).suffix)
            if language and path.startswith(inside) and mode.startswith("100") and self._is_source(name):
                by_language[language].append(path)
        least = _SMALLEST_SHARE * max(map(len, by_language.values()), default=0)
        ranked = sorted(by_language.items(), key=lambda item: (item[0] == "shell", -len(item[1])))
        # Beside another language, shell scripts are tools.
        return [
            (name, files)
            for at, (name, files) in enumerate(ranked)
            if not at or (len(files) >= least and name != "shell")
        ]

    def _is_source(self, name: str) -> bool:
        commands = f"{self.config.install} {self.config.gate.check}"
        is_run = name in (word.removeprefix("./") for word in commands.split())
        return not (is_run or ASIDE.search(name) or _NOT_SOURCE.search(name))

    def _break(self, language: str, files: list[str], main: bool) -> Finding:
        what = f"{plural(len(files), f'{language} file')} broken"
        self.begin(f"the same with {what}, such as {one_line(files[0])}")
        broken = self._commit_breaking(files)
        verdict = self._check(broken, first=False)
        if not verdict.passed and self.steps[-1].name == "install":
            # In a sprint, the install of a sound commit may serve this one, and then only the check stops it.
            self._check(self.head, first=False)
            verdict = self._check(broken, first=False)
        if verdict.passed:
            fix = (
                "It does not test the workspace's source. See that it reports a failure by its exit status, and reads "
                "neither your checkout nor a copy that `install` made: install as editable, and build in `setup`."
            )
            return Finding("problem" if main else "warning", f"The check stays green with {what}.", fix)
        step, seconds = self.steps[-1], sum(step.seconds or 0 for step in self.steps)
        if step.name == "install":
            return Finding("note", f"install fails with {what}, so such work goes back before the check is reached.")
        if verdict.colour is Colour.HUNG:
            return Finding("warning", f"With {what}, the check was not seen to fail: {verdict.what}")
        return Finding("ok", f"check turns red with {what}, in {seconds:.1f} s")

    def _commit_breaking(self, files: list[str]) -> str:
        """On no branch, so git removes it in time."""
        git, index = self.repo.git, {"GIT_INDEX_FILE": str(self.checker.folder.path / "broken.index")}
        blob = git.run("hash-object", "-w", "--stdin", stdin=_BROKEN)
        git.run("read-tree", self.head, env=index)
        git.run(
            "update-index", "-z", "--index-info", stdin="".join(f"100755 {blob}\t{name}\0" for name in files), env=index
        )
        return git.commit_tree(git.run("write-tree", env=index), [self.head], "Break the source, to try the check")


@contextlib.contextmanager
def _own_checker(repo: Repo) -> Iterator[Checker]:
    """Always in the same folder, so that a trial clears away what a killed one left."""
    with (private_dir(repo.data_dir) / "trial.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise DevspaceError("Another `doctor --try` is running in this repository.", "Wait for it.") from None
        checker = Checker(repo, repo.data_dir / _FOLDER)
        try:
            checker.discard()
            yield checker
        finally:
            checker.discard()
