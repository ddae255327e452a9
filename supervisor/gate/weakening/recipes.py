"""Makefiles and justfiles, as named pieces: rules, variables and directives."""

import re
from dataclasses import dataclass

_PIECE = re.compile(
    r"^(?:(?:export |override )*define (?P<defined>\S+).*\n(?:.*\n)*?endef.*\n"
    r"|(?:\[.*\]\n)*(?P<head>[^\s#](?:\\\r?\n|.)*)\n"
    r"(?P<body>(?:(?:(?:#.*|if\w*\b[^:\n]*|else\b.*|endif|[ \t\r]*)\n)*[ \t]+\S(?:\\\r?\n|.)*\n(?:endif\n)*)*))",
    re.MULTILINE,
)
_VARIABLE = re.compile(r"(?:export |override )*([\w.-]+)\s*(?:[:?+!]{0,2}=)\s*(.*)", re.DOTALL)
_RULE = re.compile(r"@?([^:]+?)\s*::?(?!=)([^;]*);?(.*)", re.DOTALL)
REFERENCE = re.compile(r"\$[({](?:call )?([\w.-]+)[^(){}]*[)}]|\{\{\s*([\w-]+)\s*\}\}")


@dataclass(frozen=True)
class Piece:
    names: tuple[str, ...]
    """A rule's targets, `$NAME` for a variable, and the first word of anything else."""
    start: int
    end: int
    value: str = ""
    """A recipe's lines, a variable's value or a directive's arguments."""
    needs: tuple[str, ...] = ()
    is_rule: bool = False


def read_recipes(text: str, is_just: bool) -> list[Piece]:
    pieces = []
    for found in _PIECE.finditer(text if text.endswith("\n") else f"{text}\n"):
        head, span = re.sub(r"\\\r?\n", " ", found["head"] or "").strip(), found.span()
        first, _, rest = head.partition(" ")
        if found["defined"]:
            pieces.append(Piece((f"${found['defined']}",), *span, "\n".join(found[0].splitlines()[1:-1])))
        elif variable := _VARIABLE.match(head):
            pieces.append(Piece((f"${variable[1]}",), *span, variable[2].strip("\"'") if is_just else variable[2]))
        elif first not in ("set", "alias") and (rule := _RULE.match(head)):
            names = rule[1].split()[:1] if is_just else rule[1].split()
            recipe = re.sub(r"^\s*[@+-]*", "", f"{rule[3]}\n{found['body']}", flags=re.MULTILINE)
            needs = re.findall(r"[^\s()|&]+" if is_just else r"[^\s|]+", rule[2].partition("#")[0])
            pieces.append(Piece(tuple(names), *span, recipe, tuple(needs), is_rule=True))
        else:
            pieces.append(Piece((first.lstrip("-"),), *span, rest.strip("\"' ")))
    return pieces
