"""A session's instructions, as its home's context file. Gemini sends that beside the repository's own."""

import re
from pathlib import Path

from devspace.supervisor.agents.adapter import Session
from devspace.supervisor.agents.gemini.home import write

_CONTEXT = "GEMINI.md"
_IMPORT = re.compile(r"(?<!\S)@(\S+\.md)(?!\S)")


def write_instructions(session: Session, theirs: Path, configured: object) -> None:
    """The user's context files come too. They are copied, since Gemini follows no import that leaves its home."""
    names = [configured] if isinstance(configured, str) else configured if isinstance(configured, list) else []
    files = [theirs / name for name in dict.fromkeys([_CONTEXT, *names])]
    for file in files:
        text = file.read_text(errors="replace") if file.is_file() else ""
        imported = ((file.parent / path).resolve() for path in _IMPORT.findall(text))
        inside = (theirs / path.relative_to(theirs.resolve()) for path in imported if theirs.resolve() in path.parents)
        files.extend(path for path in inside if path not in files)
        if session.instructions and file == theirs / _CONTEXT:
            text = f"{_fenced(session.instructions.read_text(errors='replace'))}\n{text}"
        if file.is_relative_to(theirs) and ".." not in file.parts:
            write(session, str(file.relative_to(theirs)), text)


def _fenced(text: str) -> str:
    """Outside a fence, a word such as @types/node is taken for an import and replaced by an error."""
    if "@" not in text:
        return text
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
    return f"Follow these instructions:\n\n{fence}markdown\n{text}\n{fence}\n"
