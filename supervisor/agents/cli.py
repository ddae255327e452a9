"""What the adapters of all agent CLIs share: finding the program, its options, and the start and end of a diagnosis."""

import contextlib
import json
import re
import shlex
import shutil
import subprocess
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from devspace.supervisor.agents.adapter import Adapter, Finding, Headless, Launch, Session
from devspace.supervisor.agents.events import Event
from devspace.supervisor.agents.logs import Json, parse
from devspace.supervisor.config.schema import KNOWN_AGENTS

CUT_OFF = "a reply that is cut off, and fees for web search, are not counted"
_CLI = re.compile(rf"({'|'.join(KNOWN_AGENTS)})([-.]\w+)?(@.+)?")
_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_FENCED = re.compile(r"```(?:json)?\n(.*)\n```", re.DOTALL)


@dataclass(frozen=True)
class Installation:
    """A CLI in one home, as `doctor` examines it."""

    who: str
    command: tuple[str, ...]
    typed: str
    """How a person starts it in that home."""
    checkout: Path
    environment: Mapping[str, str]
    home: Path | None
    log_in: str
    """The advice for a home of the pool. Empty for the user's own."""

    def finding(self, level: str, text: str, fix: str = "") -> Finding:
        return Finding(level, f"{self.who}: {text}", fix)

    def by_hand(self, action: str) -> str:
        return f"Run `{self.typed}` once in {self.checkout} and {action}."

    def trust(self, trusted: object, fix: str) -> Finding:
        if trusted:
            return self.finding("ok", f"trusts {self.checkout}")
        return self.finding(
            "problem", f"does not trust {self.checkout} yet, so workers would wait at its trust dialog", fix
        )


class CliAdapter(Adapter):
    title: ClassVar[str]
    tested: ClassVar[str]
    home_variable: ClassVar[str]
    shortfalls: ClassVar[dict[str, str]]
    """Where it falls short of what devspace promises. `doctor` shows these, and docs/agents.md tabulates them."""

    in_pane: Callable[[tuple[str, ...], Session, str], Launch]
    without_terminal: Callable[[tuple[str, ...], Session, str, Headless], Launch]
    read_record: Callable[[Session, Json], Iterator[Event]]

    @abstractmethod
    def examine(self, cli: Installation) -> Iterator[Finding]:
        """Can it start a worker here without a person: is it logged in and trusted? It is known to run."""

    def launch(self, session: Session, prompt: str) -> Launch:
        return self.in_pane(self.located(session.checkout), session, prompt)

    def headless(self, session: Session, prompt: str, options: Headless) -> Launch:
        return self.without_terminal(self.located(session.checkout), session, prompt, options)

    def read_output(self, session: Session, line: str) -> list[Event]:
        return list(self.read_record(session, parse(line)))

    def diagnose(self, checkout: Path, environment: Mapping[str, str], home: Path | None) -> list[Finding]:
        command = self.located(checkout)
        if (installed := self._installed(command, environment)).level == "problem":
            return [installed]
        who, typed, log_in = self.name, shlex.join(command), ""
        if home:
            typed = f"{self.home_variable}={shlex.quote(str(home))} {typed}"
            who, log_in = f"{who} in {home}", f"Run: devspace login {who}"
        found = self.examine(Installation(who, command, typed, checkout, environment, home, log_in))
        return [installed, *found, *(Finding("note", f"{self.name}: {text}") for text in self.shortfalls.values())]

    def version(self, command: tuple[str, ...], environment: Mapping[str, str]) -> str:
        return printed([*command, "--version"], environment)

    def _installed(self, command: tuple[str, ...], environment: Mapping[str, str]) -> Finding:
        start, install = command[0], f"npm install -g {self.package}"
        if not shutil.which(start, path=environment.get("PATH", "")):
            return Finding("problem", f"{self.name}: {start} was not found", f"Install it with: {install}")
        if not (version := re.search(r"\d+\.\d+\.\d+", self.version(command, environment))):
            return Finding("problem", f"{self.name}: {start} does not run", f"Install it again with: {install}")
        found = f"{self.name}: {self.title} {version[0]}"
        if version[0] == self.tested:
            return Finding("ok", found)
        text = f"{found} is untested; devspace was tested with {self.tested}"
        return Finding("warning", text, f"If workers misbehave, run: {install}@{self.tested}")


def printed(argv: list[str], environment: Mapping[str, str]) -> str:
    try:
        done = subprocess.run(argv, env=environment, input=b"", capture_output=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return done.stdout.decode(errors="replace")


def take_option(command: Sequence[str], names: str, has_value: bool = True) -> tuple[tuple[str, ...], str]:
    """The command without one of the CLI's options, and that option's value. `names` is like "-m|--model"."""
    # What comes before the CLI's name belongs to a launcher, as in `npx -y @google/gemini-cli`.
    start = next((at for at, word in enumerate(command) if _CLI.fullmatch(Path(word).name)), 0) + 1
    for at, word in enumerate(command[start:], start):
        if found := re.fullmatch(rf"(?:{names})(?:(?:=|(?<=^-\w))(.+))?", word):
            end = at + (2 if has_value and not found[1] else 1)
            return (*command[:at], *command[end:]), found[1] or "".join(command[at + 1 : end])
    return tuple(command), ""


def without_comments(settings: str) -> str:
    """Plain JSON, from JSON with comments."""
    return _STRING_OR_COMMENT.sub(r"\1", settings)


def asking_for(schema: Json | None, prompt: str) -> str:
    """For a CLI that has no option for the shape of its answer. `structured_answer` reads the reply."""
    if schema is None:
        return prompt
    return f"{prompt}\n\nEnd with only a JSON value that fits this schema:\n{json.dumps(schema)}"


def structured_answer(reply: str) -> object:
    with contextlib.suppress(ValueError):
        return json.loads(fenced[1] if (fenced := _FENCED.search(reply)) else reply)
    return None
