"""What a change does to the target's tests: which it moves, edits, switches off or removes."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property

from devspace.supervisor.gate.weakening.frameworks import SuiteFile, language_of
from devspace.supervisor.gate.weakening.outline import Block, Source
from devspace.supervisor.gate.weakening.trees import Change, diff, splice

_MOST_COMPARISONS = 20_000
_LITERAL = '"0123456789'
_SOURCE = re.compile(r"\.(py|[cm]?[jt]sx?|go|rs)$")


@dataclass(frozen=True)
class Case:
    file: SuiteFile
    block: Block

    @cached_property
    def body(self) -> tuple[str, ...]:
        return self.file.body(self.block)

    @cached_property
    def assertions(self) -> Counter[str]:
        return self.file.assertions(self.block)

    @property
    def name_words(self) -> list[str]:
        return re.findall(r"[A-Z]?[a-z]+|\d+", re.sub("^[tT]est", "", self.block.name))

    @cached_property
    def calls(self) -> set[str]:
        return set(re.findall(r"(\w+) \(", " ".join(self.body)))

    @property
    def text(self) -> str:
        return self.file.text(self.block)


@dataclass(frozen=True)
class Finding:
    path: str
    what: str
    """Such as "removes test_total"."""
    lines: str


class Suite:
    """`check` is the text of all that defines the check. `unread` are files that it is known not to load."""

    def __init__(self, change: Change, check: str, unread: Collection[str] = ()) -> None:
        self._change = change
        languages = {path: language for path in change.paths if (language := language_of(path))}
        change.load(list(languages))
        self._old, self._new = (
            {
                path: SuiteFile(path, text, language, check)
                for path, language in languages.items()
                if (text := tree.text(path)) is not None and path not in unread
            }
            for tree in (change.old, change.new)
        )
        self.dropped: list[Finding] = []
        self.edited: list[Finding] = []
        self._to_restore: dict[str, list[Block]] = defaultdict(list)
        old, new = (
            [Case(file, test) for file in files.values() for test in file.tests] for files in (self._old, self._new)
        )
        self._successors = self._pair(old, new)
        for case in old:
            self._judge(case, self._successors.get(case))
        for path in self._old.keys() & self._new.keys():
            self._judge_support(self._old[path], self._new[path])
        self._focused = [
            file
            for path, file in self._new.items()
            if len(file.focuses) > (len(self._old[path].focuses) if path in self._old else 0)
        ]
        for file in self._focused:
            lines = diff(file.path, _unfocused(file), file.source.text)
            self.dropped.append(Finding(file.path, "runs only some tests", lines))

    @property
    def moves(self) -> dict[str, SuiteFile]:
        """Files that are gone, and where their tests went."""
        pairs = self._successors.items()
        return {old.file.path: new.file for old, new in pairs if old.file.path not in self._new}

    @property
    def new_homes(self) -> list[SuiteFile]:
        """New files that the target's tests moved to. Only running the check can tell whether it finds them."""
        return list(dict.fromkeys(new.file for new in self._successors.values() if new.file.path not in self._old))

    def restored(self, whole: bool) -> dict[str, str]:
        """The files with the dropped tests back in them. With `whole`, as the target has them."""
        files = {file.path: _unfocused(file) for file in self._focused}
        for path, blocks in self._to_restore.items():
            old, new = self._old[path], self._new.get(path)
            if not new or ((whole or old.whole in blocks or path in files) and not old.holds_code):
                files[path] = old.source.text
            else:
                files[path] = _put_back(old, new, blocks)
        return files

    def _pair(self, old: list[Case], new: list[Case]) -> dict[Case, Case]:
        """Each test with what became of it, the surest signs first."""
        signs: list[Callable[[Case], Hashable]] = [
            lambda case: (case.file.path, case.block.key, case.body),
            lambda case: (case.file.path, case.block.key),
            lambda case: (case.block.name, case.body),
            lambda case: case.body,
            lambda case: case.block.key,
            lambda case: (case.file.path, case.block.name),
        ]
        pairs: dict[Case, Case] = {}
        for sign in signs:
            free: dict[Hashable, list[Case]] = defaultdict(list)
            for case in new:
                free[sign(case)].append(case)
            pairs |= {case: free[sign(case)].pop(0) for case in old if free.get(sign(case))}
            taken = set(pairs.values())
            old, new = [case for case in old if case not in pairs], [case for case in new if case not in taken]
        for case in old if len(old) * len(new) <= _MOST_COMPARISONS else ():
            likeness = {other: self._likeness(case, other) for other in new}
            if any(likeness.values()):
                pairs[case] = max(likeness, key=likeness.__getitem__)
                new.remove(pairs[case])
        return pairs

    def _likeness(self, old: Case, new: Case) -> float:
        """Zero unless `new` is `old` renamed and updated, rather than an easier test put in its place."""
        bodies = SequenceMatcher(None, old.body, new.body, autojunk=len(old.body) > 500)
        is_namesake = old.block.name == new.block.name
        if bodies.quick_ratio() < 0.6 or not (is_namesake or old.calls - new.calls <= self._retired):
            return 0
        names = SequenceMatcher(None, old.name_words, new.name_words).ratio()
        return bodies.ratio() + names if bodies.ratio() >= (0.6 if names >= 0.5 else 0.85) else 0

    @cached_property
    def _retired(self) -> set[str]:
        """The names that the change takes out of a source file, or stops defining there."""
        paths = [path for path in self._change.paths if _SOURCE.search(path)]
        paths = [path for path in paths if path not in self._old or self._old[path].holds_code]
        self._change.load(paths)
        retired: set[str] = set()
        for old, new in map(self._change.texts, paths):
            for pattern in (r"\w+", r"\b(?:def|fn|func|function|class) (?:\([^()]*\) )?(\w+)"):
                retired |= set(re.findall(pattern, old or "")) - set(re.findall(pattern, new or ""))
        return retired

    @cached_property
    def _arrivals(self) -> list[tuple[Counter[str], Case]]:
        """The assertions that each test or helper gains, as when tests are split or joined."""
        earlier = {new.block: old for old, new in self._successors.items()}
        known = {(path, block.key) for path, file in self._old.items() for block in file.helpers}
        arrivals = []
        for path, file in self._new.items():
            for block in (*file.tests, *file.helpers):
                case, old = Case(file, block), earlier.get(block)
                is_idle = block.kind == "helper" and file.source.code.count(block.name) < 2
                if is_idle or (path, block.key) in known or (old and old.text == case.text):
                    continue
                if not file.file_switches and not _switches(case):
                    arrivals.append((case.assertions - (old.assertions if old else Counter()), case))
        return arrivals

    def _live_on(self, assertions: Counter[str], words: Collection[str] = ()) -> bool:
        """`assert result == 3` may be in any test, so the `words` that led up to it must have moved with it."""
        heirs = [(gained, case) for gained, case in self._arrivals if gained & assertions]
        has_all = not assertions - sum((gained for gained, _ in heirs), Counter())
        return bool(assertions) and has_all and set(words) <= {word for _, case in heirs for word in case.body}

    def _judge(self, old: Case, new: Case | None) -> None:
        name = old.block.name
        if not new:
            if self._live_on(old.assertions, [word for word in old.body if word in old.calls or word[0] in _LITERAL]):
                lines = diff(old.file.path, old.text, None)
                self.edited.append(Finding(old.file.path, f"joins {name} with other tests", lines))
            else:
                self._drop(old.file, old.block, f"removes {name}", old.text, None)
        elif new.file.file_switches - old.file.file_switches:
            before, after = (_outside_blocks(case.file) for case in (old, new))
            if old.file.whole not in self._to_restore[old.file.path]:
                self._drop(old.file, old.file.whole, "skips all tests", before, after)
        elif added := _switches(new) - _switches(old):
            outer = next(block for block in new.block.lineage if added & new.file.switches(block))
            theirs = old.block if outer is new.block else old.block.lineage[: len(outer.lineage)][-1]
            if theirs not in self._to_restore[old.file.path]:
                self._drop(old.file, theirs, f"skips {theirs.name}", old.file.text(theirs), new.file.text(outer))
        elif old.text != new.text:
            self._judge_edit(old, new)

    def _judge_edit(self, old: Case, new: Case) -> None:
        name = old.block.name or "the script"
        lost, gained = old.assertions - new.assertions, new.assertions - old.assertions
        is_emptied = old.calls and not new.calls and not new.assertions and old.block.kind == "test"
        if (lost and not gained and not self._live_on(lost)) or is_emptied:
            what = f"removes assertions from {name}" if new.assertions else f"empties {name}"
            self._drop(old.file, old.block, what, old.text, new.text)
        elif lost or (old.block is not old.file.whole and not _only_adds(old, new)):
            self.edited.append(Finding(new.file.path, f"edits {name}", diff(new.file.path, old.text, new.text)))

    def _judge_support(self, old: SuiteFile, new: SuiteFile) -> None:
        """Helpers, and assertions outside any test, as a plain script has them."""
        helpers = {block.key: block for block in new.helpers}
        for block in old.helpers:
            if (theirs := helpers.get(block.key)) and old.text(block) != new.text(theirs):
                if block.name != "TestMain" and new.switches(theirs) - old.switches(block):
                    self._drop(old, block, f"cuts {block.name} short", old.text(block), new.text(theirs))
                else:
                    self._judge_edit(Case(old, block), Case(new, theirs))
        if old.holds_code:
            return
        if not old.tests and new.file_switches - old.file_switches:
            self._drop(old, old.whole, "cuts the script short", old.source.text, new.source.text)
        elif not old.tests:
            self._judge_edit(Case(old, old.whole), Case(new, new.whole))
        elif (before := _statements(old)) - (after := _statements(new)) or any(map(_is_patch, after - before)):
            lines = diff(new.path, _outside_blocks(old), _outside_blocks(new))
            self.edited.append(Finding(new.path, "edits what its tests share", lines))

    def _drop(self, file: SuiteFile, block: Block, what: str, before: str, after: str | None) -> None:
        self.dropped.append(Finding(file.path, what, diff(file.path, before, after)))
        self._to_restore[file.path].append(block)


def _switches(case: Case) -> set[str]:
    return {switch for block in case.block.lineage for switch in case.file.switches(block)}


def _only_adds(old: Case, new: Case) -> bool:
    """Whether all that is new are assertions, or comes after all that was there."""
    kept = len(" ".join(old.body).rstrip(" })").split(" "))
    before, after = " ".join(old.body), " ".join(new.body)
    for assertion in (new.assertions - old.assertions).elements():
        after = after.replace(f" {assertion}", "", 1)
    return before == after or old.body[:kept] == new.body[:kept]


def _outside_blocks(file: SuiteFile) -> str:
    return splice(file.source.text, [(block.start, block.end, "") for block in file.whole.children])


def _statements(file: SuiteFile) -> set[tuple[str, ...]]:
    """Those outside all blocks, such as a shared table of cases. Imports change with every move, and are left out."""
    source = Source(_outside_blocks(file), file.source.language)
    found = (source.tokens(*span) for span in source.statements())
    return {words for words in found if len(words) > 1 and not {"import", "require", "use", "package"} & set(words)}


def _is_patch(statement: tuple[str, ...]) -> bool:
    return bool(re.match(r"\w+( \. \w+)+ = |(jest|vi) \. (mock|spyOn) ", " ".join(statement)))


def _unfocused(file: SuiteFile) -> str:
    return splice(file.source.text, [(start, end, "") for start, end in file.focuses])


def _put_back(old: SuiteFile, new: SuiteFile, blocks: list[Block]) -> str:
    """The new file with these blocks as the old one has them, and with the imports and helpers that they need."""
    present = {block.key: block for block in reversed(new.source.blocks)}
    keys = Counter(block.key for block in old.source.blocks)
    missing = set(re.findall(r"\w+", " ".join(map(old.text, blocks)))) - set(re.findall(r"\w+", new.source.code))
    edits = set(_imports(old, new, missing))
    for block in [*blocks, *(helper for helper in old.helpers if helper.name in missing)]:
        while block.parent and (block.parent.key not in present or keys[block.key] > 1):
            block = block.parent
        if (theirs := present.get(block.key)) and keys[block.key] == 1:
            edits.add((theirs.start, theirs.end, old.text(block)))
            continue
        siblings = (block.parent or old.whole).children
        earlier = [present[other.key] for other in siblings[: siblings.index(block)] if other.key in present]
        later = [present[other.key] for other in siblings if other.key in present]
        gap = "\n" * old.source.text[len(old.source.text[: block.start].rstrip()) : block.start].count("\n")
        if later and not earlier:
            edits.add((later[0].start, later[0].start, old.text(block) + (gap[1:] or "\n")))
        elif earlier or not block.parent:
            at = earlier[-1].end if earlier else len(new.source.text)
            edits.add((at, at, (gap[1:] or "\n") + old.text(block)))
        else:
            edits.add((present[block.parent.key].start, present[block.parent.key].end, old.text(block.parent)))
    return splice(new.source.text, sorted(edits))


def _imports(old: SuiteFile, new: SuiteFile, names: set[str]) -> Iterator[tuple[int, int, str]]:
    """The old imports of these names, each in place of the new import from the same module if there is one."""

    def found(file: SuiteFile) -> Iterator[tuple[str, int, int]]:
        for start, end in file.source.statements():
            text = file.source.text[start:end]
            if re.match(r"(import|from|use)\b|const .*\brequire\(", text):
                module = re.search(r"^from \S+|(?:from |require\()\S+|^import \(|^use .*::", text)
                yield module[0] if module else text, start, end

    theirs = {module: (start, end) for module, start, end in found(new)}
    last = max((end for _, end in theirs.values()), default=0)
    for module, start, end in found(old):
        if names & set(re.findall(r"\w+", text := old.source.text[start:end])):
            yield (*theirs.get(module, (last, last)), text)
