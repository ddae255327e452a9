"""`gate.squash` and `gate.message`, proposed from the project's recent commits and its commit linter."""

import re

from devspace.supervisor.config.detection.project import Project
from devspace.supervisor.config.subjects import CONVENTIONAL
from devspace.supervisor.system.git import ask

_RECENT = 50
_FEWEST = 2
"""Commits, after the first, that make a habit."""
_CONVENTIONAL = "$type: $summary"
_STYLES = {
    _CONVENTIONAL: CONVENTIONAL.pattern,
    "[$id] $title": r"\[[A-Z][A-Z0-9]*-\d+\] .*",
    "": r"[A-Z][A-Z0-9]*-\d+:? .*",  # The default.
}
_LINTER_FILE = re.compile(r"\.commitlintrc(\.\w+)?|commitlint\.config\.\w+|\.cz\.(toml|json|yaml)|\.czrc|cog\.toml")
_LINTERS = {
    "package.json": r'"commitlint"\s*:|@commitlint/config-conventional',
    "pyproject.toml": r"\[tool\.commitizen\]",
    ".pre-commit-config.yaml": r"conventional-pre-commit|commitizen|commitlint",
}


def propose(project: Project) -> tuple[bool, str]:
    """Whether to squash, and the subject. Empty for the default."""
    parents = _recent(project, "--first-parent", "--format=%P")
    # An occasional merge is somebody's `git pull`.
    squash = len(parents) >= _FEWEST and sum(" " in line for line in parents) <= len(parents) / 20
    return squash, _CONVENTIONAL if _has_linter(project) else _style(_recent(project, "--no-merges", "--format=%s"))


def _recent(project: Project, *options: str) -> list[str]:
    """Not the first commit, nor devspace's own, which say nothing of the project's habits."""
    limits = ("--min-parents=1", "--invert-grep", "--grep=^Devspace-", f"--max-count={_RECENT}")
    return ask(project.root, "rev-list", "--no-commit-header", *limits, *options, "HEAD", "--").out.splitlines()


def _style(subjects: list[str]) -> str:
    if len(subjects) < _FEWEST:
        return ""
    for template, pattern in _STYLES.items():
        if 2 * sum(bool(re.fullmatch(pattern, subject)) for subject in subjects) > len(subjects):
            return template
    return "$title"


def _has_linter(project: Project) -> bool:
    return any(
        any(map(_LINTER_FILE.fullmatch, folder.files))
        or any(re.search(pattern, folder.text(name)) for name, pattern in _LINTERS.items())
        for folder in project.upwards()
    )
