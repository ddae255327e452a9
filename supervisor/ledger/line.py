"""A task's line: `[ID] Title | field: value | flag`.

A bar may also be part of the title. So whatever follows one is title unless it is a field or resembles one,
and what only resembles one is refused: a slip must never start a task early or without approval.
"""

import re
import textwrap
from typing import Any

from devspace.supervisor.core.task import Spec
from devspace.supervisor.ledger.fields import (
    CODE_SPAN,
    EVERYDAY_WORDS,
    EXTERNAL,
    FLAGS,
    ID,
    NAMES,
    READERS,
    LineError,
    looks_like,
    plain,
    read_id,
)

LONGEST_LINE = 10_000

_SPECIAL = r"[\\|｜:：<`(（\[]"
_LITERAL = re.compile(rf"\\({_SPECIAL})|(?<![A-Za-z0-9`])(`+)(?!`)[^`]+\2(?![A-Za-z0-9`])")
# A command may hold backticks and backslashes of its own.
_OPAQUE = re.compile(rf"{_LITERAL.pattern}|(?P<key>[|｜]\s*+[*_]{{0,2}}(?i:verify)[*_\s]*+[:：][*\s]*+){CODE_SPAN}")
_BRACKETED = re.compile(r"([*_`]{0,2})[\[［【]([^\]］】]*)[\]］】]\1(?:[:：]|(?![(\[]))")
_BARE_ID = re.compile(r"([*_`]{0,2})([Tt]-[0-9]{1,9})\1(?:[:：]|(?=\s|$))")
_FIELD = re.compile(r"[*_]{0,2}([^:：]*?)[*_]{0,2}\s?[:：](?!//)(?:\*\*(?=\s))?(.*)")
_IDS = rf"\[?{ID}\]?(?:[\s,、]+\[?{ID}\]?)*"
_RUN_IN = re.compile(
    rf"(?:\bdep[a-z]*(?: on)?|依存) ?: ?\[?{ID}|(?:category|分類) ?: ?(?:external|外部)", re.IGNORECASE
)
_NEXT_FIELD = re.compile(rf"(?<![\w/.-])(?:{'|'.join(NAMES)}) ?:")
_MARK_IN_BRACKETS = re.compile(r"[(\[【](?:external|外部)[)\]】]")
_KEEP_BAR = "If the bar is part of the title, write it as \\|."


def split_id(text: str) -> tuple[str | None, str]:
    """The id at the start of `text`, if there is one, and the rest."""
    found = _BRACKETED.match(text) or _BARE_ID.match(text)
    if found and (name := read_id(found[2])):
        return name, text[found.end() :].strip()
    return None, text


def read_task(text: str) -> dict[str, Any]:
    """The arguments of a Spec, from what follows the checkbox. A task with no id yet has the id ""."""
    if len(text) > LONGEST_LINE:
        raise LineError(f"the line has more than {LONGEST_LINE} characters. Move the rest to indented lines below it.")
    name, rest = split_id(_without_comment(text))
    if name is None:
        _refuse_malformed_id(rest)
    bars = [found.start() for found in re.finditer("[|｜]", _masked(rest))]
    title_end = len(rest)
    fields: dict[str, Any] = {}
    for start, end in zip(bars, [*bars[1:], len(rest)], strict=False):
        part = rest[start + 1 : end].strip()
        if field := _read_field(part, spaced=rest[start] == "｜" or rest[start - 1].isspace()):
            _add_field(fields, *field)
            title_end = min(title_end, start)
        elif part and fields:
            raise LineError(f"{part!r} is not a field. The fields are {', '.join(READERS)}.")
    title = rest[:title_end].strip()
    if not title:
        raise LineError("the task has no title. Say what is to be done.")
    if found := _hidden_field(_masked(title)):
        raise LineError(f"{found!r} has run into the title. Write it after a |, or in backticks if it is only text.")
    if fields.get("category") in EXTERNAL:
        fields["external"] = True
    return {"id": name or "", "title": _LITERAL.sub(lambda found: found[1] or found[0], title), **fields}


def is_in_our_syntax(text: str) -> bool:
    """Does a checklist item have one of our ids, or a field that is well formed?"""
    try:
        return bool(split_id(text)[0]) or len(read_task(text)) > 2
    except LineError:
        return False


def has_fields(text: str) -> bool:
    """Does a checklist item carry a field, or something meant as one?"""
    try:
        parts = (part.strip() for part in re.split("[|｜]", _masked(text))[1:])
        return any(_read_field(part, spaced=False) for part in parts if not _is_everyday(part))
    except LineError:
        return True


def _is_everyday(part: str) -> bool:
    return plain(part).partition(":")[0].strip("*_ ") in EVERYDAY_WORDS


def is_stray_field(line: str) -> bool:
    """Is this line nothing but a task's order or approval mark, which has slipped off the task's own line?"""
    text = plain(line[:LONGEST_LINE])
    if text.startswith("|") and not text.endswith("|"):
        return has_fields(text)
    text = text.lstrip("-*+ ")
    first = text.partition("|")[0].strip().upper()
    return first in ("EXTERNAL", "外部") or bool(re.fullmatch(rf"(?:DEP[A-Z]*(?: ON)?|依存) ?: ?{_IDS}", first))


def format_task(spec: Spec) -> str:
    """The task as ledger text, ending in a newline."""
    values = {
        "depends": ", ".join(spec.depends),
        "files": _listed(spec.files),
        "touches": _listed(spec.touches),
        "verify": spec.verify and _code_span(spec.verify),
        "priority": {1: "high", -1: "low"}.get(spec.priority),
        "agent": spec.agent,
        "model": spec.model,
        "category": spec.category,
        "budget": spec.budget,
        "timeout": spec.timeout and f"{spec.timeout}s",
    }
    parts = [f"- [{'x' if spec.done else ' '}] [{spec.id}] {_quoted(spec.title)}"]
    parts += [f"{name}: {value}" for name, value in values.items() if value]
    parts += [flag for flag in FLAGS if getattr(spec, flag.replace("-", "_"))]
    details = f"{textwrap.indent(spec.details, '  ')}\n" if spec.details else ""
    return f"{' | '.join(parts)}\n{details}"


def _listed(paths: tuple[str, ...]) -> str:
    return ", ".join(f"`{path}`" if re.search(r"[\s,，、;|｜:：]", path) else path for path in paths)


def _code_span(code: str) -> str:
    fence = "`" + max(re.findall("`+", code), default="")
    padding = " " if {code[0], code[-1]} & {"`", " "} else ""
    return f"{fence}{padding}{code}{padding}{fence}"


def _quoted(title: str) -> str:
    if re.search(r"[\\|｜]|<!--", title) or "`" in _masked(title) or _hidden_field(_masked(title)):
        return re.sub(_SPECIAL, r"\\\g<0>", title)
    return title


def _masked(text: str) -> str:
    """`text` with its escaped characters and code spans blanked out, keeping every position."""
    if "`" not in text and "\\" not in text:
        return text
    return _OPAQUE.sub(lambda found: (found["key"] or "").ljust(len(found[0]), "\0"), text)


def _without_comment(text: str) -> str:
    if "<!--" not in text:
        return text.strip()
    for found in reversed(list(re.finditer(r"<!--(?:(?!<!--).)*?-->", _masked(text)))):
        text = text[: found.start()] + text[found.end() :]
    return text.strip()


def _hidden_field(text: str) -> str:
    found = _RUN_IN.search(plain(text)) or _MARK_IN_BRACKETS.search(plain(text))
    return found[0] if found else ""


def _refuse_malformed_id(text: str) -> None:
    found = _BRACKETED.match(text)
    # One plain word, as in "[docs] Fix the guide", is a tag and stays in the title.
    suspect = not re.fullmatch(r"[^\W\d_]{2,}", found[2]) if found else re.match(r"(?i)\[t-\d|t-\d+\]", text)
    if suspect:
        shown = found[0] if found else text.split()[0]
        raise LineError(f"{shown} is not a task id. Start the task with an id such as [T-101], or with no brackets.")


def _read_field(part: str, spaced: bool) -> tuple[str, Any] | None:
    """None for plain text. `spaced`: the bar before it is set apart, as a field's is."""
    bare = plain(part).strip("*_")
    if NAMES.get(bare) in FLAGS:
        return NAMES[bare], True
    found = _FIELD.fullmatch(part)
    if found and (name := NAMES.get(plain(found[1]))):
        value = found[2].strip()
        words = "" if name == "verify" else plain(_masked(value))
        if run_in := _NEXT_FIELD.search(words) or _RUN_IN.search(words):
            raise LineError(f"{run_in[0]!r} has run into the field `{name}`. Put a | before it.")
        return name, READERS[name](value)
    if meant := _resembles(bare, plain(found[1]) if found else None):
        spelled = meant if NAMES[meant] in FLAGS else f"{meant}: ..."
        raise LineError(f"{part!r} is not a field. Did you mean `{spelled}`? {_KEEP_BAR}")
    if found and spaced and re.fullmatch(r"[\w-]+", plain(found[1])):
        raise LineError(f"there is no field {found[1]!r}. The fields are {', '.join(READERS)}. {_KEEP_BAR}")
    return None


def _resembles(text: str, key: str | None) -> str | None:
    words = re.findall(r"\w+", text)
    if not words:
        return None
    if re.search(r"(?<![a-z0-9])t-\d", text) or re.fullmatch(rf"[\w -]+: ?{_IDS}", text.upper()):
        return "depends"
    if text.startswith(("外部", "依存")):
        return text[:2]
    meant = looks_like(words[0], *(NAMES.keys() - EVERYDAY_WORDS)) if words[0] != "internal" else None
    # A longer phrase is prose, such as "| file names are kept", unless it could be the approval mark.
    return meant if key is not None or len(text.split()) <= 2 or meant in ("external", "depends") else None


def _add_field(fields: dict[str, Any], name: str, value: Any) -> None:
    key = name.replace("-", "_")
    if isinstance(value, tuple):
        value = tuple(dict.fromkeys(fields.get(key, ()) + value))
    elif fields.get(key, value) != value:
        raise LineError(f"`{name}` is given twice, with different values. Keep one.")
    fields[key] = value
