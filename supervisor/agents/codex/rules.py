"""The user's rules that forbid a command or make Codex ask first.

Codex judges a command as the hook has rewritten it, so `devspace e2e --` in front would let it past them.
"""

import ast
import contextlib
from collections.abc import Iterator
from pathlib import Path

from devspace.supervisor.system.shell import simple_commands

Prefix = list[str | list[str]]
"""Each place holds a word, or a choice of words."""


def restricted_prefixes(folder: Path) -> Iterator[Prefix]:
    """Rules are Starlark, whose calls and literals Python can read."""
    for file in folder.glob("rules/*.rules"):
        with contextlib.suppress(OSError, SyntaxError, ValueError):
            for call in (node for node in ast.walk(ast.parse(file.read_bytes())) if isinstance(node, ast.Call)):
                named = {keyword.arg: keyword.value for keyword in call.keywords}
                with contextlib.suppress(KeyError, ValueError):
                    if ast.literal_eval(named["decision"]) != "allow":
                        yield ast.literal_eval(named["pattern"])


def is_restricted(command: str, prefixes: list[Prefix]) -> bool:
    return any(_begins(found.words, prefix) for prefix in prefixes for found in simple_commands(command))


def _begins(words: tuple[str, ...], prefix: Prefix) -> bool:
    pairs = zip(words, prefix, strict=False)
    return len(words) >= len(prefix) and all(word in ([at] if isinstance(at, str) else at) for word, at in pairs)
