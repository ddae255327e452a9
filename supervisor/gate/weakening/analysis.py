"""What a change does to the check, and the files that undo just that."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from devspace.supervisor.gate.weakening import settings
from devspace.supervisor.gate.weakening.definition import FIRST_RULE, Definition, read_recipes
from devspace.supervisor.gate.weakening.frameworks import language_of
from devspace.supervisor.gate.weakening.suite import Finding, Suite
from devspace.supervisor.gate.weakening.trees import Change, Files, diff
from devspace.supervisor.ledger.scopes import covers

_EXPECTED = re.compile(r"\.(snap|ambr|golden)$|(^|/)(__snapshots__|testdata|conftest\.py$)|(^|/)tests?/")
"""What tests compare with or lean on."""
_OWN_FILES = ("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml")
"""Even an empty one is used instead of all other settings."""


@dataclass(frozen=True)
class Check:
    command: str
    verify: str = ""
    folder: str = ""
    """Where they run."""
    protect: Sequence[str] = ()


class Analysis:
    """`unread` are new test files that the check is known not to load."""

    def __init__(self, change: Change, check: Check, unread: Collection[str] = ()) -> None:
        self._change, self._protect = change, check.protect
        self._definition = Definition(change.old)
        self._definition.add(check.command, check.folder)
        self._definition.add(check.verify, check.folder, is_verify=True)
        self._settings = settings.Settings(self._definition.text)
        self._suite = Suite(change, self._check_text(), unread)
        self.check_edits: list[Finding] = []
        self.dropped, self.edited = self._suite.dropped, self._suite.edited
        self._restored: dict[str, str | None] = {}
        for path in change.paths:
            if versions := self._restore(path):
                self._restored[path] = versions[0]
                self.check_edits.append(Finding(path, "edits the check", diff(path, *versions)))
            elif _EXPECTED.search(path) and not language_of(path):
                self._note_expectation(path)

    def target_versions(self, with_tests: bool) -> list[Files]:
        """Ways to give the work the target's check. Passing with either shows that it does not need its own.

        The first changes only the parts in question. The second takes those files whole, because a part may not
        fit among the work's, or may be laid out in a way that a formatter refuses.
        """
        parts = (self._suite.restored(whole=False) if with_tests else {}) | self._restored
        whole = {path: self._change.old.text(path) for path in self._restored}
        whole = (self._suite.restored(whole=True) if with_tests else {}) | whole
        return [] if not parts else [parts] if whole == parts else [parts, whole]

    def probes(self) -> list[dict[str, str]]:
        """For each kind of new place that tests moved to, files that fail the check if it looks there."""
        kinds: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
        for file in self._suite.new_homes:
            folder, name = posixpath.split(file.path)
            if not file.holds_code:
                kinds[folder, *re.findall(r"^test_?|[._-](?:test|spec)|\.\w+$", name)][file.path] = file.failing_text
        return list(kinds.values())

    def _check_text(self) -> str:
        """With pytest's settings, which may deselect tests by a mark or a name."""
        if not any(language_of(path) == "python" for path in self._change.paths):
            return self._definition.text
        names = ("pyproject.toml", "setup.cfg", "tox.ini", *_OWN_FILES)
        paths = [path for path in self._change.old.entries if posixpath.basename(path) in names]
        self._change.old.load(paths)
        texts = (self._change.old.text(path) or "" for path in paths)
        return "\n".join([self._definition.text, *re.findall(r".*-[mk]\W.*\bnot .*", "\n".join(texts))])

    def _restore(self, path: str) -> tuple[str | None, str | None] | None:
        """The file with the target's check in it, and the work's to compare with. None if they agree."""
        folder, name = posixpath.split(path)
        definition, target = self._definition, self._change.old
        is_named = path in definition.files or (bool(self._protect) and covers(self._protect, path))
        keys = self._settings.keys_in(path)
        has_parts = keys or path in definition.recipes or name == "conftest.py" or name.endswith("_test.go")
        if not (is_named or has_parts or self._settings.owns(path) or name == "go.mod"):
            return None
        old, new = self._change.texts(path)
        if not is_named and name != "conftest.py":
            # Settings that come or go with their whole folder govern none of the target's remaining tests.
            if not target.has_folder(re.sub(r"(^|/)\.(cargo|config)$", "", folder)):
                return None
            if new is None and not self._change.new.has_folder(folder) and not folder.startswith("."):
                return None
        if name == "go.mod" and not is_named:
            # A module of its own takes a folder out of `./...`.
            return (None, new) if old is None and folder else None
        if is_named or not has_parts:
            is_mode_change = old == new and old is not None
            return (old, new) if is_mode_change or self._after_moves(old) != new else None
        restored, shown = self._restore_parts(path, self._after_moves(old) or "", new or "", keys)
        if restored != shown:
            return (old, None) if new is None else (restored or None, shown)
        is_blank = name in _OWN_FILES and old is None and "=" not in (new or "")
        return (None, new) if is_blank else None

    def _restore_parts(self, path: str, old: str, new: str, keys: list[str]) -> tuple[str, str]:
        if path in self._definition.recipes:
            return _restore_recipes(path, old, new, self._definition.recipes[path]), new
        if path.endswith(".py"):
            return settings.restore_conftest(old, new), new
        if path.endswith(".go"):
            return settings.restore_test_main(old, new), new
        if path.endswith((".json", ".toml")):
            scripts = [["scripts", name] for name in sorted(self._definition.scripts.get(path, ()))]
            return settings.restore_data(path, old, new, [*(key.split(".") for key in keys), *scripts])
        return settings.restore_ini(old, new, keys), new

    def _after_moves(self, text: str | None) -> str | None:
        """The target's text, naming each moved test file by its new path."""
        for path, file in self._suite.moves.items():
            text = text and text.replace(path, file.path)
        return text

    def _note_expectation(self, path: str) -> None:
        if path in self._change.old.entries and len(self.edited) < 50:
            lines = diff(path, *self._change.texts(path))
            if re.search(r"^-(?!-- a/)", lines, re.MULTILINE):
                self.edited.append(Finding(path, "edits what tests rely on", "" if "\0" in lines else lines))


def _restore_recipes(path: str, old: str, new: str, names: set[str]) -> str:
    is_just = "just" in posixpath.basename(path).lower()

    def parts(text: str) -> settings.Spans:
        spans: settings.Spans = defaultdict(list)
        for piece in read_recipes(text, is_just):
            if wanted := names.intersection(piece.names):
                spans[min(wanted)].append((piece.start, piece.end))
        return spans

    def frame(text: str) -> list[str]:
        """What decides which pieces apply: the default goal, conditions, and which targets are phony."""
        pieces = read_recipes(text, is_just)
        rules = [piece.names[0] for piece in pieces if piece.is_rule and piece.names[0][0] != "."]
        found, conditions = rules[:1] if FIRST_RULE in names else [], []
        phony: set[str] = set()
        for piece in pieces:
            if piece.names[0] in ("ifeq", "ifneq", "ifdef", "ifndef"):
                conditions.append(piece.value)
            elif piece.names[0] == "endif":
                conditions = conditions[:-1]
            elif piece.names[0] == ".PHONY":
                phony |= names.intersection(piece.needs)
            elif names.intersection(piece.names):
                found += conditions
        return [*found, *sorted(phony)]

    return settings.restore_parts(old, new, parts) if frame(old) == frame(new) else old
