"""What `make` and `just` would run for a target, read from their files. Asking make itself could run anything.

Both branches of a condition count, and what only a command could tell, such as `$(shell ...)`, is left out.
"""

import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

_ASSIGNMENT = re.compile(r"(?:(?:export|override)\s+)*([\w.-]+)\s*(:{0,3}=|\?=|\+=)\s*(.*)", re.DOTALL)
_DEFINE = re.compile(r"^define\s+([\w.-]+).*\n((?:.*\n)*?)endef\b", re.MULTILINE)
_REFERENCE = re.compile(r"\$(?:\$|[({](?:call\s+([\w.-]+),[^()]*|([^(){}]*))[)}])")
_CONDITION = re.compile(r"\s*(ifn?eq|ifn?def|else|endif)\b")
_JUST_RECIPE = re.compile(r"@?([\w-]+)((?:[^:'\"]|'[^']*'|\"[^\"]*\")*):(?!=)(.*)")
_JUST_VALUE = re.compile(r"(alias\s+|export\s+)?([\w-]+)\s*:=\s*['\"]?(.*?)['\"]?\s*$")
_MOST_EXPANSIONS = 200
"""For one line, so that variables that name each other end."""


@dataclass
class Recipes(ABC):
    needs: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    lines: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    values: dict[str, str] = field(default_factory=dict)
    default: str = ""

    def reached(self, goals: Iterable[str]) -> Iterator[str]:
        """The goals, the patterns that they match, and all that those need."""
        patterns = [(name, *name.split("%", 1)) for name in self.needs if "%" in name]
        pending, seen = list(goals) or [self.default], set()
        while pending:
            if (name := pending.pop()) not in seen:
                seen.add(name)
                pending += self.needs.get(name, ())
                if not self.lines.get(name):
                    pending += (one for one, head, tail in patterns if name.startswith(head) and name.endswith(tail))
                yield name

    def scripts(self, goals: Iterable[str]) -> Iterator[str]:
        """Each is run by a shell of its own."""
        for name in self.reached(goals):
            yield from (self.expand(text).lstrip("@+- \t") for text in self.lines.get(name, ()))

    @abstractmethod
    def expand(self, text: str) -> str:
        """With the file's variables filled in."""


class Makefile(Recipes):
    def __init__(self, path: Path, folder: Path, overrides: dict[str, str]) -> None:
        super().__init__(values={"MAKE": "make", "CURDIR": str(folder), **overrides})
        self.folder, self.overrides, self.included = folder, overrides, set[Path]()
        self._read(path)
        self.default = self.expand(self.values.get(".DEFAULT_GOAL", self.default))
        if ".ONESHELL" in self.needs:
            self.lines = {name: ["\n".join(one.lstrip("@+-") for one in lines)] for name, lines in self.lines.items()}

    def _read(self, path: Path) -> None:
        self.included.add(path.resolve())
        text, targets = _text(path), list[str]()
        self.values |= {name: re.sub(r"(?m)^\s*[@+-]+", "", body) for name, body in _DEFINE.findall(text)}
        for row in _DEFINE.sub("", text).split("\n"):
            if row.startswith("\t"):
                for target in targets:
                    self.lines[target].append(row[1:])
            elif (row := row.partition("#")[0].strip()) and not _CONDITION.match(row):
                targets = self._statement(row)

    def _statement(self, row: str) -> list[str]:
        """Returns the targets whose recipe may follow."""
        if found := _ASSIGNMENT.match(row):
            name, kind, value = found.groups()
            if name not in self.overrides and not (kind == "?=" and name in self.values):
                before = f"{self.values.get(name, '')} " if kind == "+=" else ""
                self.values[name] = before + (self.expand(value) if ":" in kind else value)
            return []
        rule, _, recipe = row.partition(";")
        left, colon, right = self.expand(rule).partition(":")
        names = left.split()
        if not colon:
            if names and names[0] in ("include", "-include", "sinclude"):
                self._include(names[1:])
            return []
        for name in names:
            self.needs[name] += [] if "=" in right else right.replace(":", " ").split()
            self.lines[name] += [recipe] * bool(recipe)
            self.default = self.default or ("" if name.startswith(".") or "%" in name else name)
        return names

    def _include(self, names: list[str]) -> None:
        for path in (self.folder / name for name in names):
            for file in sorted(path.parent.glob(path.name)) if "*" in path.name else [path]:
                if file.resolve() not in self.included:
                    self._read(file)

    def expand(self, text: str) -> str:
        turns = iter(range(_MOST_EXPANSIONS))

        def value(found: re.Match[str]) -> str:
            if found[0] == "$$":
                return "$"
            more = next(turns, None) is not None
            return _REFERENCE.sub(value, self.values.get(found[1] or found[2], "")) if more else ""

        return _REFERENCE.sub(value, text)


class Justfile(Recipes):
    def __init__(self, path: Path) -> None:
        super().__init__(values={"just_executable()": "just"})
        name = ""
        for row in _text(path).split("\n"):
            if row[:1] in " \t":
                lines = self.lines[name]
                if lines and lines[-1].startswith("#!"):
                    lines[-1] += f"\n{row}"
                elif row.strip():
                    lines.append(row.strip())
            elif found := _JUST_VALUE.match(row):
                if (found[1] or "").startswith("alias"):
                    self.needs[found[2]].append(found[3])
                else:
                    self.values[found[2]] = found[3]
            elif found := _JUST_RECIPE.match(row):
                name = found[1]
                self.needs[name] += re.findall(r"[\w-]+", re.sub(r"'[^']*'|\"[^\"]*\"|#.*", "", found[3]))
                self.default = self.default or name

    def expand(self, text: str) -> str:
        return re.sub(r"\{\{\s*(.*?)\s*\}\}", lambda found: self.values.get(found[1], ""), text)


def _text(path: Path) -> str:
    """With continued lines joined."""
    return re.sub(r"\\\n\s*", " ", path.read_text("utf-8", errors="replace")) if path.is_file() else ""
