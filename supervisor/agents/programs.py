"""Whether an agent's CLI is installed, and in a version that devspace was tested with."""

import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from devspace.supervisor.agents.adapter import Adapter, Finding
from devspace.supervisor.agents.registry import locate

_CLI = re.compile(r"(codex|gemini)(-cli|\.js)?(@.+)?")


def located(adapter: Adapter, checkout: Path) -> tuple[str, ...]:
    """The adapter's command, fit to be run from any folder."""
    return locate(adapter.command[0], checkout), *adapter.command[1:]


def take_option(command: Sequence[str], names: str, has_value: bool = True) -> tuple[tuple[str, ...], str]:
    """The command without one of the CLI's options, and that option's value. `names` is like "-m|--model"."""
    # What comes before the CLI's name belongs to a launcher, as in `npx -y @google/gemini-cli`.
    start = next((at for at, word in enumerate(command) if _CLI.fullmatch(Path(word).name)), 0) + 1
    for at, word in enumerate(command[start:], start):
        if found := re.fullmatch(rf"(?:{names})(?:(?:=|(?<=^-\w))(.+))?", word):
            end = at + (2 if has_value and not found[1] else 1)
            return (*command[:at], *command[end:]), found[1] or "".join(command[at + 1 : end])
    return tuple(command), ""


@dataclass(frozen=True)
class Program:
    title: str
    package: str
    """On npm."""
    tested: str

    def check(self, adapter: Adapter, checkout: Path, environment: Mapping[str, str]) -> Finding:
        """A "problem" means that there is no point in asking it anything else."""
        (start, *arguments), install = located(adapter, checkout), f"npm install -g {self.package}"
        if not shutil.which(start, path=environment.get("PATH", "")):
            return Finding("problem", f"{adapter.name}: {start} was not found", f"Install it with: {install}")
        version = re.search(r"\d+\.\d+\.\d+", _printed([start, *arguments, "--version"], environment))
        if not version:
            return Finding("problem", f"{adapter.name}: {start} does not run", f"Install it again with: {install}")
        found = f"{adapter.name}: {self.title} {version[0]}"
        if version[0] == self.tested:
            return Finding("ok", found)
        text = f"{found} is untested; devspace was tested with {self.tested}"
        return Finding("warning", text, f"If workers misbehave, run: {install}@{self.tested}")


def _printed(argv: list[str], environment: Mapping[str, str]) -> str:
    try:
        done = subprocess.run(argv, env=environment, input=b"", capture_output=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return done.stdout.decode(errors="replace")
