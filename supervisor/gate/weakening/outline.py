"""The functions, classes and test blocks of a source file.

Read from brackets and indentation, not with a grammar, so a newer version of a language is read like an older one.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

Language = Literal["python", "javascript", "go", "rust"]
Kind = Literal["test", "group", "helper"]

_QUOTED = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
_SLASHED = r"(?P<comment>//[^\n]*|/\*.*?\*/)"
_PATTERN = r"(?:(?<=[(,=:!&|?\[])|(?<=[(,=:!&|?\[] )|(?<=  ))/(?![/*>])(?:\\.|\[(?:\\.|[^\]\\\n])*\]|[^/\\\n\[])+/"
_NOT_CODE = {
    "python": rf"""(?P<comment>#[^\n]*)|\"{{3}}(?:\\.|[^\\])*?\"{{3}}|'{{3}}(?:\\.|[^\\])*?'{{3}}|{_QUOTED}""",
    "javascript": rf"{_SLASHED}|{_QUOTED}|`(?:\\.|[^`\\])*`|{_PATTERN}",
    "go": rf"{_SLASHED}|{_QUOTED}|`[^`]*`",
    "rust": rf"""{_SLASHED}|\bb?r(?P<fence>#*)".*?"(?P=fence)|"(?:\\.|[^"\\])*"|'(?:\\.[^'\n]*|[^'\\\n])'""",
}
_CALL = (
    r"(?<![\w.$])(?:(?:t|Deno)\.(?=test\b))?([xf]?(?:it|test|describe)|suite|context|specify)((?:\s*\.\w+)*)\s*[(\"]"
)
_NOT_A_TEST = r"\.(before|after|use|extend|step|configure|set|slow|info|run)"


@dataclass(eq=False)
class Block:
    kind: Kind
    name: str
    start: int
    """Of its first line, decorators and attributes included."""
    body: int
    end: int
    """Past its last line."""
    parent: "Block | None" = None
    children: list["Block"] = field(default_factory=list)

    @property
    def lineage(self) -> list["Block"]:
        """Outermost first, and itself last."""
        return [*self.parent.lineage, self] if self.parent else [self]

    @property
    def key(self) -> tuple[str, ...]:
        return tuple(block.name for block in self.lineage)


class Source:
    def __init__(self, text: str, language: Language) -> None:
        self.text, self.language = text, language
        self.code = re.sub(_NOT_CODE[language], _blank, text, flags=re.DOTALL)
        """The text at the same offsets, with comments blanked and each string a run of quotation marks."""
        self._closers: dict[int, int] = {}
        opened = []
        for bracket in re.finditer(r"[(\[{]|([)\]}])", self.code):
            if not bracket[1]:
                opened.append(bracket.start())
            elif opened:
                self._closers[opened.pop()] = bracket.end()
        readers = {"python": self._python, "javascript": self._javascript, "go": self._go, "rust": self._rust}
        self.blocks: list[Block] = []
        """In the order written."""
        around: list[Block] = []
        for block in readers[language]():
            around = [outer for outer in around if outer.end >= block.end and outer.end > block.body]
            if around and around[-1].kind != "group" and (block.kind == "helper" or language != "javascript"):
                continue
            if around:
                block.parent = around[-1]
                block.parent.children.append(block)
            around.append(block)
            self.blocks.append(block)

    def past(self, opening: int) -> int:
        """Just after the bracket that closes this one."""
        return self._closers.get(opening, opening + 1)

    def line_start(self, at: int) -> int:
        return self.code.rfind("\n", 0, at) + 1

    def statement_end(self, at: int) -> int:
        """Past the end of the line, and of those that brackets or a chain of calls tie to it."""
        stop = re.compile(r"[(\[{]|(?<!\\)\n(?!\s*\.[A-Za-z])")
        while found := stop.search(self.code, at):
            if found[0] == "\n":
                return found.end()
            at = self.past(found.start())
        return len(self.code)

    def statements(self) -> Iterator[tuple[int, int]]:
        at = 0
        while at < len(self.code):
            start, at = at, self.statement_end(at)
            if self.code[start:at].strip():
                yield start, at

    def items(self, opening: int) -> Iterator[tuple[int, int]]:
        """What commas separate inside these brackets."""
        start = at = opening + 1
        end, stop = self.past(opening) - 1, re.compile(r"[(\[{,]")
        while found := stop.search(self.code, at, end):
            at = found.end() if found[0] == "," else self.past(found.start())
            if found[0] == ",":
                yield start, at - 1
                start = at
        if self.code[start:end].strip():
            yield start, end

    def tokens(self, start: int, end: int) -> tuple[str, ...]:
        """Without what a formatter may change."""
        found = re.compile(r'"+|\w+|,(?!\s*[)\]}])|[^\s,;]').finditer(self.code, start, end)
        return tuple(self.text[token.start() : token.end()].replace("'", '"') for token in found)

    def _python(self) -> Iterator[Block]:
        blocks: list[Block] = []
        around: list[tuple[int, Block]] = []
        decorated = None
        for start, end in self.statements():
            line = self.code[start:end]
            depth = len(line) - len(line.lstrip())
            around = [(indent, block) for indent, block in around if indent < depth]
            if found := re.match(r"\s*(?:async\s+)?(def|class)\s+(\w+)\s*", line):
                kind: Kind = "group" if found[1] == "class" else "test" if found[2].startswith("test") else "helper"
                body = self.code.find(":", self.past(start + found.end()) - 1, end) + 1 or end
                blocks.append(Block(kind, found[2], start if decorated is None else decorated, body, end))
                around.append((depth, blocks[-1]))
            decorated = (start if decorated is None else decorated) if line.lstrip().startswith("@") else None
            for _, block in around:
                block.end = end
        return iter(blocks)

    def _javascript(self) -> Iterator[Block]:
        helper = r"^(?:export )?(?:async )?function\s+(\w+)\s*\("
        for found in re.finditer(f"{_CALL}|{helper}", self.code, re.MULTILINE):
            start, opening = self.line_start(found.start()), found.end() - 1
            if found[3]:
                yield Block("helper", found[3], start, opening, self.statement_end(opening))
                continue
            # The table or condition of `.each` and `.skipIf` comes before the arguments.
            if curried := re.compile(r'"*\s*\(' if found[0][-1] == '"' else r"\(").match(
                self.code, opening if found[0][-1] == '"' else self.past(opening)
            ):
                opening = curried.end() - 1
            arguments = list(self.items(opening))
            if re.search(_NOT_A_TEST, found[2]) or len(arguments) < (1 if "todo" in found[2] else 2):
                continue
            is_group = re.search("describe|suite|context", found[1] + found[2])
            name = "".join(self.tokens(*arguments[0])).strip('"`')
            yield Block("group" if is_group else "test", name, start, arguments[-1][0], self.statement_end(opening))

    def _go(self) -> Iterator[Block]:
        for found in re.finditer(r"^func\s+(?:\([^)]*\)\s*)?(\w+)", self.code, re.MULTILINE):
            is_test = re.match(r"(Test|Example|Fuzz)(?![a-z])", found[1]) and found[1] != "TestMain"
            end = self.statement_end(found.start())
            yield Block("test" if is_test else "helper", found[1], found.start(), found.end(), end)

    def _rust(self) -> Iterator[Block]:
        item = re.compile(r"#\[|\b(?:pub(?:\([^)]*\))?\s+)?(?:async\s+)?(fn|mod)\s+(\w+)[^{;]*[{;]")
        at, first = 0, None
        while found := item.search(self.code, at):
            if first is None or self.code[at : found.start()].strip():
                first = found.start()
            if not found[1]:
                at = self.past(found.end() - 1)
                continue
            at, attributes = found.end(), self.code[first : found.start()]
            kind: Kind = "group" if found[1] == "mod" else "helper"
            # `mod tests;` stands for the tests in that file, which run only while it is there.
            if re.search(r"#\[(\w+::)*(rs)?test(_case)?\b", attributes) or re.search(r"mod \w*tests?;", found[0]):
                kind = "test"
            yield Block(kind, found[2], self.line_start(first), at - 1, self.statement_end(at - 1))
            first = None


def _blank(found: re.Match[str]) -> str:
    return re.sub(r"[^\n]", " ", found[0]) if found["comment"] else '"' * len(found[0])
