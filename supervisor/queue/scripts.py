"""Follows a command through package scripts and make or just targets, to tell whether it starts a test run.

It only reads files, and those anew each time, as a worker may have just written them.
"""

import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatch
from functools import cache
from pathlib import Path
from typing import Any

from devspace.supervisor.config.detection.project import Project, Unreadable, table
from devspace.supervisor.queue.recipes import Justfile, Makefile, Recipes
from devspace.supervisor.queue.runners import Runners, Words, layers, past_other_locks
from devspace.supervisor.system.shell import SHELLS, Command, simple_commands

_MANAGERS = ("npm", "pnpm", "yarn", "bun")
_BY_PATTERN = ("npm-run-all", "npm-run-all2", "run-s", "run-p")
_BY_NAME_OR_LINE = ("concurrently", "start-server-and-test", "start-test", "server-test")
_PROGRAMS = (*_MANAGERS, *_BY_PATTERN, *_BY_NAME_OR_LINE, "turbo", "make", "just", "--run")
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_JUSTFILES = ("justfile", "Justfile", ".justfile")
_FOLDER = ("--prefix", "-C", "--dir", "--cwd")
_SELECTION = ("--workspace", "-F", "--filter", "--include")
_EVERYWHERE = {"--workspaces", "-ws", "--ws", "-r", "--recursive"}
_NPM_SHORTHANDS = {"test": "test", "t": "test", "tst": "test", "start": "start"}
_RUNS_NOTHING = {"-n", "--dry-run", "--just-print", "--question", "--list", "--show", "--summary", "-h", "--help"}
_MOST_DEPTH = 12

Script = tuple[str, Path]
"""A shell line, and the folder that it is run in."""


@dataclass
class _Arguments:
    words: list[str] = field(default_factory=list)
    options: dict[str, list[str]] = field(default_factory=dict)
    passed_on: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, arguments: Words, valued: Iterable[str]) -> "_Arguments":
        found, rest = cls(), iter(arguments)
        for word in rest:
            if word == "--":
                found.passed_on += rest
            elif word.startswith("-"):
                name, joined, value = word.partition("=")
                found.options.setdefault(name, []).append(value if joined or name not in valued else next(rest, ""))
            else:
                found.words.append(word)
        return found

    def values(self, *names: str) -> list[str]:
        return [value for name in names for value in self.options.get(name, ())]


class RunFinder:
    """Good for one look: it remembers the files that it has read."""

    def __init__(self, runners: Runners) -> None:
        self._runners = runners
        self._clues = (*runners.clues, *_PROGRAMS)
        self._known: dict[Script, bool] = {}
        self._manifest = cache(_manifest)
        self._members = cache(_members)

    def runs(self, script: str, cwd: Path | None, depth: int = 0) -> Iterator[Command]:
        """The script's commands that start a test run. Without `cwd`, only those that name the runner."""
        if not any(clue in script for clue in self._clues):
            return
        folders = [cwd] if cwd and depth < _MOST_DEPTH else []
        for command in simple_commands(script):
            words = past_other_locks(command.words)
            if command.program in ("cd", "pushd", "popd"):
                # A subshell's `cd` ends with it, and the parser does not say where that is.
                ends = "(" in script or "popd" in script or not SHELLS.isdisjoint(command.wrappers)
                folders = _after_cd(folders, words[-1], keep=ends)
            elif self._runners.match(words) or any(self._leads_to_run(words, folder, depth) for folder in folders):
                yield command

    def named_runs(self, cwd: Path) -> Iterator[str]:
        """The plain ways to start each of a project's scripts and targets that is a test run."""
        with suppress(OSError, Unreadable):
            for package in (cwd, *self._members(cwd)):
                for name in self._scripts(package):
                    if self._is_run((shlex.join(["npm", "run", name]), package), 0):
                        yield from (f"{manager} {verb}{name}" for manager in _MANAGERS for verb in ("run ", ""))
            files = {"make": Makefile(_first([cwd], _MAKEFILES), cwd, {}), "just": Justfile(_first([cwd], _JUSTFILES))}
            for program, file in files.items():
                for name in file.needs:
                    if name[0] != "." and any(self._is_run((line, cwd), 0) for line in file.scripts([name])):
                        yield f"{program} {name}"

    def _leads_to_run(self, words: Words, folder: Path, depth: int) -> bool:
        # A file that cannot be read stops the command itself, and with a better message.
        with suppress(OSError, ValueError, RuntimeError, Unreadable):
            return any(self._is_run(one, depth + 1) for layer in layers(words) for one in self._behind(layer, folder))
        return False

    def _is_run(self, script: Script, depth: int) -> bool:
        if script not in self._known:
            self._known[script] = False  # Scripts may call each other in a circle.
            self._known[script] = any(self.runs(*script, depth))
        return self._known[script]

    def _behind(self, words: Words, folder: Path) -> Iterator[Script]:
        program, arguments = words[0], words[1:]
        if program in _MANAGERS:
            yield from self._behind_manager(program, arguments, folder)
        elif program in ("make", "gmake", "just"):
            yield from _behind_target(program, arguments, folder)
        elif program == "node" and arguments[:1] == ("--run",):
            yield from self._behind_manager("npm", ("run", "--ignore-scripts", *arguments[1:]), folder)
        elif program == "turbo":
            given = _Arguments.read(arguments, _SELECTION)
            for package in self._selected(folder, given.values(*_SELECTION)):
                for name in given.words:
                    yield from self._script(package, name, given.passed_on)
        elif program in (*_BY_PATTERN, *_BY_NAME_OR_LINE):
            package = _package_of(folder)
            for word in arguments:
                pattern = re.sub(rf"^({'|'.join(_MANAGERS)}):| .*", "", word)
                names = [name for name in self._scripts(package) if fnmatch(name, pattern)]
                yield from (script for name in names for script in self._script(package, name, []))
                yield word, folder

    def _behind_manager(self, program: str, arguments: Words, folder: Path) -> Iterator[Script]:
        selection = (*_SELECTION, "-w") if program == "npm" else _SELECTION
        given = _Arguments.read(arguments, (*_FOLDER, *selection, "--loglevel", "--exclude", "--jobs"))
        folder, words = folder.joinpath(*given.values(*_FOLDER)).resolve(), given.words
        wanted, everywhere = given.values(*selection), not _EVERYWHERE.isdisjoint(given.options)
        if program == "yarn" and words[:1] == ["workspace"]:
            wanted, words = words[1:2], words[2:]
        elif program == "yarn" and words[:1] == ["workspaces"]:
            everywhere, words = True, words[2 if words[1:2] == ["foreach"] else 1 :]
        elif program == "pnpm" and given.values("-w", "--workspace-root"):
            folder = _top(folder)
        if words[:1] in (["run"], ["run-script"]):
            words = words[1:]
        elif program == "npm":
            words = [_NPM_SHORTHANDS[words[0]], *words[1:]] if words and words[0] in _NPM_SHORTHANDS else []
        elif program == "bun" and words[:1] in (["test"], ["build"]):
            return
        if not words or given.values("-h", "--help"):
            return
        # npm keeps every option before `--` for itself.
        passed_on = [*words[1:], *given.passed_on, *["--list"] * (program != "npm" and "--list" in given.options)]
        for package in self._selected(folder, wanted) if wanted or everywhere else [_package_of(folder)]:
            yield from self._script(package, words[0], passed_on, hooks="--ignore-scripts" not in given.options)

    def _scripts(self, package: Path) -> dict[str, Any]:
        return table(self._manifest(package), "scripts")

    def _script(self, package: Path, name: str, arguments: list[str], hooks: bool = True) -> Iterator[Script]:
        if name in (scripts := self._scripts(package)):
            yield f"{scripts[name]} {shlex.join(arguments)}", package
            yield from ((str(scripts.get(when + name, "")), package) for when in ("pre", "post") if hooks)

    def _selected(self, folder: Path, selectors: list[str]) -> Iterator[Path]:
        """By name or path. A selector that goes by dependencies, by git or by exclusion stands for all."""
        top = _top(folder)
        for member in self._members(top) or [_package_of(folder)]:
            name = str(self._manifest(member).get("name", ""))
            if not selectors or any(
                re.search(r"\.\.\.|^!|\[", one)
                or fnmatch(name, one)
                or fnmatch(name.rpartition("/")[2], one)
                or any(fnmatch(f"{member}/", f"{(start / one.strip('{}')).resolve()}/*") for start in (top, folder))
                for one in selectors
            ):
                yield member


def _behind_target(program: str, arguments: Words, folder: Path) -> Iterator[Script]:
    files = ("-f", "--file", "--makefile", "--justfile")
    folders = ("-d", "--working-directory") if program == "just" else ("-C", "--directory")
    apart = (part for word in arguments for part in ((word[:2], word[2:]) if re.match("-[Cf].", word) else (word,)))
    given = _Arguments.read(tuple(apart), (*files, *folders))
    if not _RUNS_NOTHING.isdisjoint(given.options):
        return
    goals = [word for word in given.words if "=" not in word and not word.isdigit()]
    moved, named = folder.joinpath(*given.values(*folders)).resolve(), given.values(*files)
    recipes: Recipes
    if program == "just":
        path = folder / named[0] if named else _first(_upwards(folder), _JUSTFILES)
        recipes, moved = Justfile(path), moved if given.values(*folders) else path.parent
    else:
        overrides = dict(word.split("=", 1) for word in given.words if "=" in word)
        recipes = Makefile(moved / named[0] if named else _first([moved], _MAKEFILES), moved, overrides)
    yield from ((script, moved) for script in recipes.scripts(goals))


def _after_cd(folders: list[Path], target: str, keep: bool) -> list[Path]:
    """Where the shell may be now. A variable or `-` most often leads back up."""
    moved = []
    with suppress(OSError, ValueError, RuntimeError):
        moved = [(folder / target).resolve() for folder in folders if (folder / target).is_dir()]
    moved = moved or [above for folder in folders for above in _upwards(folder)]
    return list(dict.fromkeys(moved + folders * keep))[:16]


def _upwards(folder: Path) -> Iterator[Path]:
    """As far as the top of its worktree."""
    for one in (folder, *folder.parents):
        yield one
        if (one / ".git").exists():
            return


def _first(folders: Iterable[Path], names: tuple[str, ...]) -> Path:
    """One that does not exist, if none does."""
    paths = [folder / name for folder in folders for name in names]
    return next((path for path in paths if path.is_file()), paths[0])


def _package_of(folder: Path) -> Path:
    return _first(_upwards(folder), ("package.json",)).parent


def _manifest(folder: Path) -> dict[str, Any]:
    with suppress(Unreadable):
        return Project(folder, frozenset({"package.json"})).data("package.json")
    return {}


def _has_members(folder: Path) -> bool:
    return "workspaces" in _manifest(folder) or (folder / "pnpm-workspace.yaml").is_file()


def _top(folder: Path) -> Path:
    return next(filter(_has_members, _upwards(folder)), folder)


def _members(top: Path) -> list[Path]:
    from devspace.supervisor.config.detection.node import member_folders

    return [top / folder for folder in member_folders(Project.read(top, "."))] if _has_members(top) else []
