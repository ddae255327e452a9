"""Whether an agent's CLI is installed, and in a version that devspace was tested with."""

import re
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass

from devspace.supervisor.agents.adapter import Adapter, Finding


@dataclass(frozen=True)
class Program:
    title: str
    package: str
    """On npm."""
    tested: str

    def check(self, adapter: Adapter, environment: Mapping[str, str]) -> Finding:
        """A "problem" means that there is no point in asking it anything else."""
        start, install = adapter.command[0], f"npm install -g {self.package}"
        if not shutil.which(start, path=environment.get("PATH", "")):
            return Finding("problem", f"{adapter.name}: {start} was not found", f"Install it with: {install}")
        version = re.search(r"\d+\.\d+\.\d+", _printed([*adapter.command, "--version"], environment))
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
