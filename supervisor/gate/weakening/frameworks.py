"""How the usual test frameworks find tests, switch them off and assert."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from devspace.supervisor.gate.weakening.outline import Block, Language, Source


@dataclass(frozen=True)
class _Framework:
    files: str
    switch: str
    """Keeps a test from running or from failing, when found in it or on what holds it."""
    file_switch: str
    """Does so for every test in the file, when found outside all blocks."""
    assertion: str
    table: str
    """Ends at the bracket around a list of cases."""
    failing_file: str


_FRAMEWORKS: dict[Language, _Framework] = {
    "python": _Framework(
        r"(^|/)(test[^/]*|[^/]*_tests?)\.py$",
        r"@[\w.]*(?:skip|xfail|expectedFailure)[^\n]*|\b(?:pytest\.(?:skip|xfail|importorskip|exit)|skipTest|SkipTest)\b"
        r"|\bmark\.(?:skip|xfail)\w*|__test__|\bif (?:False|0)\b|\breturn(?: None)?[ \t]*\r?\n(?=\s*\S)"
        r"|(?P<swallows>\b(?:except \(?|suppress\()(?:AssertionError|Exception|BaseException)\b|\bexcept:)"
        r"|\bos\._exit\b",
        r"\bmark\.(?:skip|xfail)\w*|\b(?:pytest\.(?:skip|importorskip|exit)|SkipTest|__test__|os\._exit)\b"
        r"|^(?:sys\.)?exit\(0?\)|^del [tT]est\w*|^[tT]est\w* = (?:None|lambda)|^if (?:False|0)\b",
        r"\bassert|\.assert\w*\(|\b(?:raises|warns|fail)\(|\braise AssertionError",
        r"(?:parametrize|expand)\(\s*(?:(?:\"+|[(\[][\",\s]*[)\]])\s*,\s*)?[\[(]",
        "raise RuntimeError\n",
    ),
    "javascript": _Framework(
        r"(^|/)((tests?|__tests__|specs?)/(.*/)?[^/]*|tests?|test-[^/]*|[^/]*[._-](test|spec|cy))\.[cm]?[jt]sx?$",
        r"\.(?:skip|skipIf|runIf|todo|failing|fails|fixme)\b(?=[.(])|\bx(?:it|test|describe)\b|\bpending\(\)"
        r"|\b(?:skip|todo)\s*:(?!\s*(?:false|\d))|\bif \((?:false|0)\)|\breturn[ \t]*(?:;|\r?\n)"
        r"|\bcatch\s*(?:\(\w*\))?\s*\{\s*\}|\bprocess\.exit\(0?\)",
        r"\bprocess\.exit\(0?\)|\bprocess\.exitCode = 0|\bif \((?:false|0)\)|^return\b"
        r"|\b(?:test|this|t)\.(?:skip|fixme)\(|\b(?:it|test|describe|expect|assert[.\w]*) = (?:\(|function)",
        r"\b(?:expect\w*|assert)[.(<]|\.should\b|\bt\.(?!test|plan|end|skip|todo|mock|context|log|diagnostic)\w+\(",
        r"\.(?:each|for)\(\s*\[",
        "throw new Error();\n",
    ),
    "go": _Framework(
        r"^(?!(.*/)?(testdata/|[_.])).*_test\.go$",
        r"\.Skip(?:f|Now)?\(|\bif false\b|^\treturn\b|\bos\.Exit\(0\)|\brecover\(\)",
        r"\bos\.Exit\(0\)",
        r"\bif [^\n]*\{\s*\w+\.(?:Error|Fatal|Fail)|\b(?:assert|require|is|qt)\.\w+\(|\bExpect\(|\bt\.(?:Error|Fatal)",
        r"\}\{",
        "package failing\n\nvar _ int = nil\n",
    ),
    "rust": _Framework(
        r"\.rs$",
        r"#\[(?:ignore|should_panic)\b|#\[cfg(?:_attr)?\((?!test\))[^\n]*|\bif false\b|\breturn(?: Ok\(\(\)\))?;"
        r"|\bexit\(0\)|\bcatch_unwind\b",
        r"^#!\[cfg\((?!test\))[^\n]*",
        r"\b\w*assert\w*!|#\[(?:test_)?case\b",
        r"\blet (?:test_)?cases\b[^=]*= (?:vec!|&)?\[",
        'compile_error!("");\n',
    ),
}
_FOCUS = re.compile(r"(?:(?<=\bit)|(?<=\btest)|(?<=\bdescribe)|(?<=\bsuite))\.only\b|\bf(?=(?:it|describe)\(\")")
"""In JavaScript this switches off all other tests. Without what it matches, the code runs them again."""
_CHECKING_HELPER = r"^[ \t]*(?:await |self\.)?_?(?:assert|check|verify|expect)\w*\("
_CANNOT_FAIL = re.compile(
    r"assert (True|1)( ,.*)?$|.* (or True|\| \| true)\b|[\w .!]*\( (True|true|1) \)( \. toBeTruthy \( \))?$"
    r"|assert (?P<a>.+) = = (?P=a)$|[\w .!]*\( (?:t , )?(?P<b>.+) , (?P=b) \)$"
    r"|expect \( (?P<c>.+) \) \. to\w+ \( (?P=c) \)$"
)


def language_of(path: str) -> Language | None:
    """None unless a runner would look for tests in this file."""
    if "node_modules/" in path:
        return None
    return next((name for name, framework in _FRAMEWORKS.items() if re.search(framework.files, path)), None)


class SuiteFile:
    """One version of a file that may hold tests."""

    def __init__(self, path: str, text: str, language: Language, check: str) -> None:
        self.path, self.source, self._framework = path, Source(text, language), _FRAMEWORKS[language]
        self._check = check
        self.holds_code = language == "rust" and not re.search(r"(^|/)tests(/|\.rs$)", path)
        """Whether the code under test is in it too."""
        self.tests = [block for block in self.source.blocks if block.kind == "test"]
        self.helpers = [
            block
            for block in self.source.blocks
            if block.kind == "helper" and (not self.holds_code or any("test" in name for name in block.key[:-1]))
        ]
        self.whole = Block("helper", "", 0, 0, len(text), None, [b for b in self.source.blocks if not b.parent])

    @property
    def failing_text(self) -> str:
        """Fails any check that loads it."""
        return self._framework.failing_file

    def body(self, block: Block) -> tuple[str, ...]:
        return self.source.tokens(block.body, block.end)

    def text(self, block: Block) -> str:
        return self.source.text[block.start : block.end]

    def assertions(self, block: Block) -> Counter[str]:
        """Those that can fail. Each row of a table of cases counts as one."""
        source = self.source
        starts = {source.line_start(found.start()) for found in self._find(self._assertion, block)}
        spans = [(start, min(source.statement_end(start), block.end)) for start in starts]
        spans += [row for found in self._find(self._framework.table, block) for row in source.items(found.end() - 1)]
        texts = (" ".join(source.tokens(*span)) for span in spans)
        return Counter(text for text in texts if len(text) > 300 or not _CANNOT_FAIL.match(text))

    def switches(self, block: Block) -> set[str]:
        """What keeps this block from running or failing, apart from what surrounds it."""
        found = {match.lastgroup or self._switch(match) for match in self._find(self._framework.switch, block)}
        found |= self._skipped_in_setup(block)
        if self.source.language == "python":
            marks = {mark[1] for mark in self._find(r"\bmark\.(\w+)", block)}
            found |= {word for word in self._deselected if word in marks or word in block.name}
            has_base = re.search(r"\(\s*(?!object\b)\w", self.source.code[block.start : block.body])
            by_name = block.name.startswith("Test") and "unittest" not in self._check
            if block.kind == "group" and not has_base and not by_name:
                found.add("not collected")
        return found

    @cached_property
    def file_switches(self) -> set[str]:
        found = {match[0] for match in self._find(self._framework.file_switch, self.whole)}
        found |= {mark[1] for mark in self._find(r"\bmark\.(\w+)", self.whole)} & self._deselected
        found |= self._skipped_in_setup(self.whole)
        if self.source.language == "python":
            # The later of two definitions replaces the earlier.
            found |= {str(key) for key, count in Counter(test.key for test in self.tests).items() if count > 1}
        if self.source.language == "go":
            found |= set(re.findall(r"^//(?:go:| \+)build (.*)", self.source.text, re.MULTILINE))
        return set() if self.holds_code else found

    @cached_property
    def focuses(self) -> list[tuple[int, int]]:
        is_javascript = self.source.language == "javascript"
        return [found.span() for found in _FOCUS.finditer(self.source.code)] if is_javascript else []

    def _switch(self, found: re.Match[str]) -> str:
        """With its condition, so that a wider one is a new switch, but without its reason."""
        is_attribute = found[0].startswith(("@", "#"))
        end = self.source.statement_end(found.start()) if is_attribute else found.end()
        if found[0].endswith("If"):
            end = self.source.past(end)
        return re.sub(r'[\s",;]', "", self.source.code[found.start() : end])

    def _skipped_in_setup(self, holder: Block) -> set[str]:
        """By a Python function that runs before each of the tests beside it."""
        return {
            helper.name
            for helper in holder.children
            if helper.kind == "helper"
            and self._find(r"def (set_?[uU]p\w*|load_tests|run)\(|\bautouse\b", helper)
            and self._find(r"\b([sS]kip(Test)?|xfail|_exit|load_tests)\b", helper)
        }

    @cached_property
    def _deselected(self) -> set[str]:
        """As in `pytest -m "not slow"`."""
        lists = re.findall(r"-[mk]\W{1,6}([\w ()]*\bnot [\w ()]+)", self._check)
        return {word for words in lists for word in re.findall(r"\bnot \(?(\w+)", words)}

    @cached_property
    def _assertion(self) -> str:
        """A call of a helper that asserts is an assertion too."""
        direct = f"{self._framework.assertion}|{_CHECKING_HELPER}"
        names = [re.escape(helper.name) for helper in self.helpers if self._find(direct, helper)]
        return "|".join([direct, *(rf"(?<!def )(?<!fn )(?<!func )(?<!function )\b{name}\(" for name in names)])

    def _find(self, pattern: str, block: Block) -> list[re.Match[str]]:
        """In the block itself, and not in those that it holds."""
        edges = [block.start, *(edge for child in block.children for edge in (child.start, child.end)), block.end]
        compiled, spans = re.compile(pattern, re.MULTILINE), zip(edges[::2], edges[1::2], strict=True)
        return [found for start, end in spans for found in compiled.finditer(self.source.code, start, end)]
