"""The settings of test runners and linters, and how to give a file the target's version of just those."""

import json
import posixpath
import re
import tomllib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import tomli_w

from devspace.supervisor.config.detection.project import table
from devspace.supervisor.gate.weakening.outline import Source
from devspace.supervisor.gate.weakening.trees import splice

Spans = dict[str, list[tuple[int, int]]]
"""Where each named part of a file is."""


@dataclass(frozen=True)
class _Tool:
    files: str = ""
    """Patterns for the names of files that are all its own."""
    keys: str = ""
    """Its parts of shared files, as FILE=KEY."""


# A test runner may be started from where no command shows it, so these always count.
_RUNNERS = _Tool(
    "jest.config.* vitest.config.* vitest.workspace.* .mocharc* ava.config.* playwright.config.* karma.conf.* .taprc "
    "jasmine.json .nycrc* .c8rc* .coveragerc nextest.toml sitecustomize.py usercustomize.py",
    "pyproject.toml=tool.pytest pyproject.toml=tool.coverage pytest.toml=pytest .pytest.toml=pytest "
    "pytest.ini=pytest .pytest.ini=pytest tox.ini=pytest setup.cfg=tool:pytest setup.cfg=coverage:* "
    "package.json=jest package.json=mocha package.json=ava package.json=tap package.json=c8 package.json=nyc "
    ".npmrc=.script-shell .npmrc=.ignore-scripts .npmrc=.node-options bunfig.toml=test "
    "Cargo.toml=test Cargo.toml=lib.test Cargo.toml=lib.doctest Cargo.toml=lib.harness Cargo.toml=package.autotests "
    "Cargo.toml=profile.test Cargo.toml=workspace.default-members Cargo.toml=workspace.exclude",
)
_WHEN_NAMED = {
    "tox": _Tool("tox.toml", "tox.ini=tox tox.ini=testenv* pyproject.toml=tool.tox"),
    "nox": _Tool("noxfile.py"),
    "hatch": _Tool(keys="pyproject.toml=tool.hatch.envs"),
    "pdm": _Tool(keys="pyproject.toml=tool.pdm.scripts"),
    "poe": _Tool(keys="pyproject.toml=tool.poe"),
    "ruff": _Tool("ruff.toml .ruff.toml", "pyproject.toml=tool.ruff"),
    "mypy": _Tool("mypy.ini .mypy.ini", "pyproject.toml=tool.mypy setup.cfg=mypy*"),
    "pyright": _Tool("pyrightconfig.json", "pyproject.toml=tool.pyright"),
    "flake8": _Tool(".flake8", "setup.cfg=flake8 tox.ini=flake8"),
    "pre-commit": _Tool(".pre-commit-config.yaml"),
    "vitest": _Tool("vite.config.*"),
    "eslint": _Tool("eslint.config.* .eslintrc* .eslintignore", "package.json=eslintConfig"),
    "biome": _Tool("biome.json biome.jsonc"),
    "tsc": _Tool("tsconfig.json"),
    "turbo": _Tool("turbo.json"),
    "golangci-lint": _Tool(".golangci.*"),
    "clippy": _Tool("clippy.toml .clippy.toml", "Cargo.toml=lints Cargo.toml=workspace.lints"),
    "cargo": _Tool(keys="config.toml=alias config.toml=target"),
}
_NEEDED_BY_NEW_CODE = re.compile(
    r"markers|pythonpath|asyncio_\w+|minversion|deps|dependencies|extras|dependency_groups|moduleNameMapper"
)
"""Settings that let more code run and excuse none of it. The work keeps its own."""
_HOOK = r"pytest_(?!addoption|configure|generate_tests|plugins|report_header)\w+|collect_ignore\w*"
_STEERS = r"\b(skip\w*|xfail|importorskip|_?exit|exitstatus|deselect\w*|collectonly|markexpr)\b"


class Settings:
    def __init__(self, check: str) -> None:
        words = set(re.findall(r"[\w-]+", check))
        tools = [_RUNNERS, *(tool for name, tool in _WHEN_NAMED.items() if name in words)]
        self._files = [pattern for tool in tools for pattern in tool.files.split()]
        self._keys = [entry.split("=") for tool in tools for entry in tool.keys.split()]

    def owns(self, path: str) -> bool:
        return any(fnmatchcase(posixpath.basename(path), pattern) for pattern in self._files)

    def keys_in(self, path: str) -> list[str]:
        name = posixpath.basename(path)
        is_foreign = name == "config.toml" and not path.endswith(".cargo/config.toml")
        return [key for file, key in self._keys if file == name and not is_foreign]


def decode(path: str, text: str | None) -> dict[str, Any]:
    """Empty if it cannot be read, and so different from any version that can."""
    try:
        return table((json.loads if path.endswith(".json") else tomllib.loads)((text or "").removeprefix("\ufeff")))
    except (ValueError, RecursionError):
        return {}


def restore_data(path: str, old: str, new: str, keys: Iterable[list[str]]) -> tuple[str, str]:
    """For JSON or TOML: the new file with the old values at these keys, and the new file laid out the same way."""
    before, after, restored = decode(path, old), decode(path, new), decode(path, new)
    for *parents, last in keys:
        value = _keeping_needs(table(before, *parents).get(last), table(after, *parents).get(last))
        if value is None:
            table(restored, *parents).pop(last, None)
            continue
        holder = restored
        for parent in parents:
            holder[parent] = table(holder, parent)
            holder = holder[parent]
        holder[last] = value
    if restored == after:
        return new, new
    if not path.endswith(".json"):
        return tomli_w.dumps(restored), tomli_w.dumps(after)
    indent = found[0] if (found := re.search(r"^[ \t]+", new, re.MULTILINE)) else "  "
    one, other = (json.dumps(data, indent=indent, ensure_ascii=False) + "\n" for data in (restored, after))
    return one, other


def _keeping_needs(old: object, new: object) -> object:
    if old == new or not isinstance(new, dict) or not isinstance(old, dict | None):
        return old
    before = table(old)
    values = {
        key: new.get(key) if _NEEDED_BY_NEW_CODE.fullmatch(key) else _keeping_needs(before.get(key), new.get(key))
        for key in {**new, **before}
    }
    kept = {key: value for key, value in values.items() if value is not None}
    return kept if kept or old is not None else None


def restore_parts(old: str, new: str, parts: Callable[[str], Spans]) -> str:
    """The new text with each part as the old text has it: put back, replaced or taken out."""
    old, ended = (text if text.endswith("\n") or not text else f"{text}\n" for text in (old, new))
    before, after = parts(old), parts(ended)
    edits = []
    for name in {**before, **after}:
        theirs, ours = [old[start:end] for start, end in before.get(name, [])], after.get(name, [])
        if _meaning(theirs) == _meaning(ended[start:end] for start, end in ours):
            continue
        texts = theirs if len(theirs) == len(ours) else ["".join(theirs), *[""] * len(ours)]
        edits += [(*span, text) for span, text in zip(ours or [(len(ended), len(ended))], texts, strict=False)]
    return splice(ended, dict.fromkeys(edits)) if edits else new


def _meaning(texts: Iterable[str]) -> list[str]:
    lines = (line.rstrip() for text in texts for line in text.splitlines())
    return [line for line in lines if line and not re.match(r"\s*#(?!!)", line)]


def restore_ini(old: str, new: str, keys: Collection[str]) -> str:
    """A key is a pattern for a section's name, or `.NAME` for a setting outside any section."""

    def sections(text: str) -> Spans:
        found = re.finditer(r"^\[(.*)\].*\n(?:(?!\[).*\n)*|^([\w-]+)\s*=.*\n", text, re.MULTILINE)
        named = {match[1] or f".{match[2]}": [match.span()] for match in found}
        return {name: spans for name, spans in named.items() if any(fnmatchcase(name, key) for key in keys)}

    def needs(text: str) -> Spans:
        entry = re.compile(rf"^({_NEEDED_BY_NEW_CODE.pattern})\s*[=:].*\n(?:[ \t]+.*\n)*", re.MULTILINE)
        spans = sections(text).items()
        return {f"{name} {found[1]}": [found.span()] for name, [span] in spans for found in entry.finditer(text, *span)}

    restored = restore_parts(old, new, sections)
    ours, theirs, holders = needs(new), needs(restored), sections(restored)
    edits = [(*span, "") for name, [span] in theirs.items() if name not in ours]
    for name, [(start, end)] in ours.items():
        section = name.rpartition(" ")[0]
        if section in holders:
            at = holders[section][0][0] + len(restored[slice(*holders[section][0])].rstrip()) + 1
            edits.append((*theirs.get(name, [(at, at)])[0], new[start:end]))
        else:
            edits.append((len(restored), len(restored), f"[{section}]\n{new[start:end]}"))
            holders[section] = [(len(restored), len(restored))]
    restored = splice(restored, edits)
    ours_now, theirs_now = (sorted(map(str.split, _meaning([text]))) for text in (new, restored))
    return new if ours_now == theirs_now else restored


def restore_conftest(old: str, new: str) -> str:
    """Hooks, and whatever else decides which tests run. Plain fixtures belong to the tests, and stay."""
    known = {block.name for block in Source(old, "python").blocks}

    def statements(text: str) -> Iterable[tuple[str, tuple[int, int], bool]]:
        source = Source(text, "python")
        functions = {block.start: block for block in source.blocks if not block.parent}
        for found in re.finditer(r"^(?:@.*\n(?:[\s)\]].*\n)*)*\S.*\n(?:\n*[ \t)\]}].*\n)*", source.code, re.MULTILINE):
            code, block = found[0], functions.get(found.start())
            name = block.name if block else " ".join(source.tokens(*found.span())[:3])
            applies = not block or name in known or "autouse" in code or name.startswith("pytest_")
            patches = "autouse" in code and name not in known and re.search(r"\b(setattr|patch)\b", code)
            steers = re.match(_HOOK, name) or patches or (applies and re.search(_STEERS, code))
            yield name, found.span(), bool(steers) and not re.match(r"(from|import) ", code)

    steering = {name for text in (old, new) for name, _, steers in statements(text + "\n") if steers}

    def parts(text: str) -> Spans:
        spans: Spans = defaultdict(list)
        for name, span, _ in statements(text):
            if name in steering:
                spans[name].append(span)
        return spans

    return restore_parts(old, new, parts)


def restore_test_main(old: str, new: str) -> str:
    """Go's TestMain decides whether a package's tests run, and what their result counts for."""

    def parts(text: str) -> Spans:
        return {"": [(block.start, block.end) for block in Source(text, "go").blocks if block.name == "TestMain"]}

    main = "".join(new[start:end] for start, end in parts(new)[""])
    is_sound = not main or (re.search(r"\.Run\(\)|\(m[,)]", main) and not re.search(r"Exit\(0\)|\breturn\b", main))
    return new if is_sound else restore_parts(old, new, parts)
