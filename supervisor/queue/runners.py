"""Tells an end-to-end test run by the shape of its command line, never by a word somewhere in it."""

import re
from collections.abc import Iterable, Sequence
from itertools import dropwhile

Words = tuple[str, ...]

_INTERPRETER = re.compile(r"node(js)?|tsx|ts-node|python[\d.]*|Python|ruby|perl|(ba|da|z|k)?sh")
_INTERPRETER_VALUES = {"-r", "--require", "--import", "--loader", "--env-file", "-W", "-X", "-o"}
_INLINE_CODE = re.compile(r"-[a-z]*c|--eval|--print|--check")
_SCRIPT_SUFFIX = re.compile(r"(-cli)?\.[cm]?js$")
_PLAYWRIGHT_CLI = re.compile(r"(^|/)(@playwright/test|playwright|playwright-core)/cli\.js$")
# Programs that run another from a package, with the subcommand that they need for it.
_LAUNCHERS = {
    "env": [""],
    "cross-env": [""],
    "dotenv": [""],
    "corepack": [""],
    "npx": [""],
    "pnpx": [""],
    "bunx": [""],
    "npm": ["exec", "x"],
    "pnpm": ["exec", "dlx", ""],
    "yarn": ["exec", "dlx", "run", ""],
    "bun": ["x", "run", ""],
    "uv": ["run"],
    "poetry": ["run"],
    "bundle": ["exec"],
}
_LAUNCHER_VALUES = {"-p", "--package", "-w", "--workspace", "--prefix", "-C", "--dir", "--cwd", "-F", "--filter"}
_ONLY_ASKS = {"--help", "-h", "--version", "--list"}


class Runners:
    """The known runners, and `configured` ones: each a program with any first arguments."""

    def __init__(self, configured: Iterable[Sequence[str]]) -> None:
        self._patterns = [_as_started(words) for words in configured if words]

    @property
    def clues(self) -> list[str]:
        """A command line without any of these is no run. Far quicker than `match`."""
        return ["playwright", "cypress", "Cypress", "wdio", *(pattern[0] for pattern in self._patterns)]

    def match(self, argv: Sequence[str]) -> bool:
        return is_known_runner(argv) or any(
            _begins_with(words, pattern) for words in layers(argv) for pattern in self._patterns
        )


def is_known_runner(argv: Sequence[str]) -> bool:
    for program, *arguments in layers(argv):
        first = arguments[0] if arguments else ""
        runs = (
            (program, first) in (("playwright", "test"), ("cypress", "run"))
            or (program == "Cypress" and any(word.startswith("--run-project") for word in arguments))
            or (program == "wdio" and first not in ("config", "install", "repl"))
        )
        if runs:
            return _ONLY_ASKS.isdisjoint(arguments)
    return False


def past_other_locks(words: Words) -> Words:
    """`devspace lock database -- npx playwright test` has not queued for the machine yet."""
    if words[0].rpartition("/")[2].startswith("devspace") and words[1:2] == ("lock",) and "--" in words:
        end = words.index("--")
        if "e2e" not in words[:end]:
            return past_other_locks(words[end + 1 :] or ("",))
    return words


def _as_started(argv: Sequence[str]) -> Words:
    """`python -m pytest e2e` stands for `pytest e2e` however that is started. `yarn e2e` stands for itself."""
    found = layers(argv)
    return next((words for words in found if not _INTERPRETER.fullmatch(words[0])), found[-1])


def layers(argv: Sequence[str]) -> list[Words]:
    """The command, then what each interpreter or launcher in front of it runs."""
    found: list[Words] = []
    rest = tuple(argv)
    while rest and len(found) < 6:
        found.append((_program(rest[0]), *rest[1:]))
        rest = _started_by(found[-1])
    return found


def _program(path: str) -> str:
    if _PLAYWRIGHT_CLI.search(path) or re.fullmatch(r"@playwright/test(@.*)?", path):
        return "playwright"
    if re.fullmatch(r"@wdio/cli(@.*)?", path):
        return "wdio"
    return _SCRIPT_SUFFIX.sub("", path.rpartition("/")[2]).partition("@")[0]


def _started_by(words: Words) -> Words:
    program, arguments = words[0], words[1:]
    if _INTERPRETER.fullmatch(program):
        rest = _past_options(arguments, _INTERPRETER_VALUES)
        options = arguments[: len(arguments) - len(rest)]
        runs_no_file = {"-n"} if program.endswith("sh") else {"-e", "-p"}
        return () if runs_no_file.intersection(options) or any(map(_INLINE_CODE.fullmatch, options)) else rest
    rest = _past_options(arguments, _LAUNCHER_VALUES)
    if program == "dotenv" and "--" in arguments:
        rest = arguments[arguments.index("--") + 1 :]
    elif program == "cross-env":
        rest = tuple(dropwhile(lambda word: "=" in word, rest))
    elif program == "yarn" and rest[:1] == ("workspace",):
        rest = rest[2:]
    for subcommand in _LAUNCHERS.get(program, ()):
        if not subcommand:
            return rest
        if rest[:1] == (subcommand,):
            return _past_options(rest[1:], _LAUNCHER_VALUES)
    return ()


def _past_options(words: Words, valued: set[str]) -> Words:
    index = 0
    while index < len(words) and words[index].startswith("-"):
        index += 2 if words[index] in valued else 1
    return words[index:]


def _begins_with(words: Words, pattern: Words) -> bool:
    """Options may come between the pattern's words, and a path in it covers what is below."""
    if words[0] != pattern[0]:
        return False
    rest = words[1:]
    for wanted in pattern[1:]:
        while rest and rest[0] != wanted and rest[0].startswith("-"):
            rest = rest[2 if rest[0] in _LAUNCHER_VALUES else 1 :]
        if not rest or not f"{rest[0].removeprefix('./')}/".startswith(f"{wanted.removeprefix('./').rstrip('/')}/"):
            return False
        rest = rest[1:]
    return True
