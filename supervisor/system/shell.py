"""Finds the commands in a shell line, and runs a script of several.

It catches what people and agents write; it is no sandbox.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

SHELLS = frozenset({"sh", "bash", "dash", "zsh", "ksh"})
_MAX_DEPTH = 8
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
# Words of the shell itself: no other program can be put in front of them.
_KEYWORDS = frozenset({"time", "exec", "command", "builtin"})
# Programs that run their arguments, each with those of its options that take a value.
_WRAPPERS = {
    "builtin": "",
    "caffeinate": "-t -w",
    "command": "",
    "cross-env": "",
    "env": "-u --unset -C --chdir",
    "exec": "-a",
    "ionice": "-c -n --class --classdata",
    "nice": "-n --adjustment",
    "nohup": "",
    "setsid": "",
    "stdbuf": "-i -o -e",
    "sudo": "-u -g -h -p -C -D -U --user --group --chdir",
    "time": "-f -o --format --output",
    "timeout": "-k -s --kill-after --signal",
    "xargs": "-a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-procs",
    "xvfb-run": "-e -f -n -p -s -w --error-file --auth-file --server-num --server-args",
}
# `set -e` alone passes over a line such as `a && b` in which `a` fails. A function that fails in turn stops it.
_STRICT = "set -e; _passed() { return $?; }; "


@dataclass(frozen=True)
class Command:
    words: tuple[str, ...]
    """The program and its arguments, unquoted. Expansions such as $HOME are left as written."""
    start: int
    """Where in the script a program that is to run this command can be inserted: before `env`, `timeout` or
    `sh -c`, but after variable assignments and the shell's own `time` or `exec`."""
    end: int
    assignments: tuple[str, ...] = ()
    """NAME=VALUE for each variable set for this command alone."""
    wrappers: tuple[str, ...] = ()
    """The words that were unwrapped, such as ("env", "-C", "web")."""
    background: bool = False

    @property
    def program(self) -> str:
        return self.words[0].rpartition("/")[2]


def simple_commands(script: str) -> list[Command]:
    """Every command that the script may run, in the order written, also in substitutions and under `sh -c`."""
    return list(_commands(script, 0))


def _later_statement_rows(script: str) -> list[int]:
    """The lines, counted from 0, on which a top-level statement other than the first begins afresh."""
    nodes = _parser().parse(script.encode(errors="replace")).root_node.named_children
    pairs = pairwise(node for node in nodes if node.type != "comment")
    lines = script.encode(errors="replace").split(b"\n")
    return [row for _, node in pairs for row, column in [node.start_point] if not lines[row][:column].strip()]


@cache
def _parser() -> "Parser":
    import tree_sitter_bash
    from tree_sitter import Language, Parser

    return Parser(Language(tree_sitter_bash.language()))


def _commands(script: str, depth: int) -> Iterator[Command]:
    source = script.encode(errors="replace")
    pending = [(_parser().parse(source).root_node, False)]
    while pending:
        node, background = pending.pop()
        children = node.children
        behind = [background or after.type == "&" for after in children[1:]] + [background]
        pending.extend(reversed(list(zip(children, behind, strict=False))))
        if node.type != "command" or not (name := node.child_by_field_name("name")):
            continue
        parts = [name, *node.children_by_field_name("argument"), *_after_redirects(node)]
        words = tuple(map(_unquote, parts))
        first = _past_keywords(words)
        start, end = (len(source[:offset].decode()) for offset in (parts[first].start_byte, parts[-1].end_byte))
        assignments = tuple(_unquote(child) for child in children if child.type == "variable_assignment")
        command = _unwrap(Command(words, start, end, assignments, background=background))
        inner = _inner_script(command, node)
        if inner is None or depth >= _MAX_DEPTH:
            yield command
            continue
        for found in _commands(inner, depth + 1):
            yield Command(
                found.words,
                start,
                end,
                command.assignments + found.assignments,
                (*command.wrappers, command.program, *found.wrappers),
                background or found.background,
            )


def _past_keywords(words: tuple[str, ...]) -> int:
    for index, word in enumerate(words):
        theirs = index and (word.startswith("-") or words[index - 1] == "-a" or _ASSIGNMENT.match(word))
        if word not in _KEYWORDS and not theirs:
            return index
    return 0


def _redirects(command: "Node") -> list["Node"]:
    # The grammar hangs a redirection on the whole list or pipeline that the command ends.
    node = command
    while (parent := node.parent) and parent.type in ("list", "pipeline") and parent.end_byte == node.end_byte:
        node = parent
    return parent.children_by_field_name("redirect") if parent and parent.type == "redirected_statement" else []


def _after_redirects(command: "Node") -> list["Node"]:
    """In `git 2>/dev/null stash`, the grammar takes `stash` for a second destination."""
    return [word for redirect in _redirects(command) for word in redirect.children_by_field_name("destination")[1:]]


def _unquote(node: "Node") -> str:
    text = (node.text or b"").decode()
    match node.type:
        case "command_name" | "concatenation" | "variable_assignment":
            return "".join(map(_unquote, node.children))
        case "raw_string":
            return text[1:-1]
        case "ansi_c_string":
            return text[2:-1].replace("\\n", "\n").replace("\\'", "'")
        case "string":
            return re.sub(r'\\([$`"\\])|\\\n', lambda found: found[1] or "", text[1:-1])
        case "word":
            return re.sub(r"\\(.)|\\\n", lambda found: found[1] or "", text)
    return text


def _unwrap(command: Command) -> Command:
    while command.program in _WRAPPERS:
        words, valued = command.words, _WRAPPERS[command.program].split()
        index, assignments = 1, []
        while index < len(words) and (words[index].startswith("-") or _ASSIGNMENT.match(words[index])):
            if command.program == "command" and words[index] in ("-v", "-V"):
                return command
            if not words[index].startswith("-"):
                assignments.append(words[index])
            index += 2 if words[index] in valued else 1
        if command.program == "timeout":
            index += 1
        if index >= len(words):
            break
        command = replace(
            command,
            words=words[index:],
            assignments=(*command.assignments, *assignments),
            wrappers=command.wrappers + words[:index],
        )
    return command


def _inner_script(command: Command, node: "Node") -> str | None:
    arguments = command.words[1:]
    if command.program == "eval":
        return " ".join(arguments)
    if command.program not in SHELLS:
        return None
    inline = skip = False
    for word in arguments:
        if skip:
            skip = False
        elif word.startswith(("-", "+")):
            short = "" if word.startswith("--") else word
            inline, skip = inline or "c" in short, short.endswith(("o", "O"))
        else:
            return word if inline else None
    bodies = (part for redirect in _redirects(node) for part in redirect.children if part.type == "heredoc_body")
    return next(map(_unquote, bodies), None)


def shell_command(script: str) -> list[str]:
    """For `install`, `setup` or `check`. Of several lines, the first that fails ends the script."""
    if "\n" not in script.strip():
        return ["/bin/sh", "-c", script]
    lines = script.split("\n")
    for row in _later_statement_rows(script):
        lines[row] = f"_passed; {lines[row]}"
    return ["/bin/sh", "-c", _STRICT + "\n".join(lines)]
