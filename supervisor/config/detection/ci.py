"""How the project's CI gets to its tests, in GitHub Actions or GitLab CI. It is evidence: no line is copied whole."""

import contextlib
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from devspace.supervisor.config.detection.project import Project, Unreadable, table, texts
from devspace.supervisor.system.shell import simple_commands

Words = tuple[str, ...]

_WORKFLOW = re.compile(r"\.github/workflows/[^/]+\.ya?ml|\.gitlab-ci\.yml")
_EXPRESSION = re.compile(r"\$\{\{.*?\}\}")
_UNKNOWN = "__expression__"
_PROVISION = re.compile(r"(apt(-get)?|brew) .*install|playwright install|docker(-| )(compose|run) ")


@dataclass(frozen=True)
class Job:
    before: tuple[Words, ...] = ()
    """What it runs in the project's folder ahead of the tests."""
    test: Words = ()
    doubts: tuple[str, ...] = ()


def job_running(project: Project, tests: str) -> Job:
    """The first job with a command that matches the pattern `tests`. Workflows named for testing come first."""
    top = Project(project.root, project.all_files)
    files = sorted(
        filter(_WORKFLOW.fullmatch, top.all_files), key=lambda name: (not re.search(r"test|\bci\b", name), name)
    )
    for file in files:
        for job, scripts in _jobs(top, file):
            commands = tuple(_commands(scripts, project.folder))
            for at, words in enumerate(commands):
                if "install" not in words and re.search(tests, " ".join(words)):
                    return Job(commands[:at], words, tuple(_doubts(file, job, commands[:at])))
    return Job()


def option_values(words: Words, *names: str) -> Iterator[str]:
    for word, following in zip(words, (*words[1:], ""), strict=False):
        name, equals, value = word.partition("=")
        if name in names and (value := value if equals else following) and is_literal(value):
            yield value


def is_literal(word: str) -> bool:
    return _UNKNOWN not in word and "$" not in word


def _jobs(top: Project, file: str) -> Iterator[tuple[dict[str, Any], list[tuple[str, str]]]]:
    """Each job, with its scripts and the folders that they start in."""
    workflow: dict[str, Any] = {}
    with contextlib.suppress(Unreadable):
        workflow = top.data(file)
    for job in map(table, (table(workflow, "jobs") or workflow).values()):
        defaults = table(workflow, "defaults", "run") | table(job, "defaults", "run")
        steps = [defaults | table(step) for step in job["steps"]] if isinstance(job.get("steps"), list) else []
        lines = [*texts(job.get("before_script", workflow.get("before_script"))), *texts(job.get("script"))]
        steps.append({"run": "\n".join(lines)})
        yield job, [(str(step.get("working-directory", ".")), str(step["run"])) for step in steps if "run" in step]


def _commands(scripts: list[tuple[str, str]], wanted: str) -> Iterator[Words]:
    for folder, script in scripts:
        for command in simple_commands(_EXPRESSION.sub(_UNKNOWN, script)):
            if command.words[:1] == ("cd",):
                folder = posixpath.join(folder, *command.words[1:2])
            elif command.words and posixpath.normpath(folder) == wanted:
                yield command.words


def _doubts(file: str, job: dict[str, Any], before: tuple[Words, ...]) -> Iterator[str]:
    if services := [*table(job, "services"), *texts(job.get("services"))]:
        yield f"{file} starts {', '.join(map(str, services))} for the tests. devspace does not, so start them yourself."
    for line in map(" ".join, before):
        if _PROVISION.search(line):
            yield f"{file} runs `{line.replace(_UNKNOWN, '...')}` before the tests. If they need that, do it yourself."
