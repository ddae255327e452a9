"""Any program as an agent. It reads its prompt from a file and reports only by its exit status."""

import os
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from devspace.supervisor.agents.adapter import Adapter, Finding, Headless, HookCall, Launch, Moment, Session, Verdict
from devspace.supervisor.agents.events import Event, Kind, Usage
from devspace.supervisor.agents.logs import Json, new_records
from devspace.supervisor.agents.registry import require_installed
from devspace.supervisor.queue.rewrite import with_shims
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.folder import WorkerFolder
from devspace.supervisor.workspaces.sandbox.confinement import Access

_TOKEN_FIELDS = {"input": "input", "output": "output", "cache_read": "cache_read", "cache_write": "cache_write_5m"}


class CommandAdapter(Adapter):
    has_hooks = False

    def launch(self, session: Session, prompt: str) -> Launch:
        path = with_shims(session.environment.get("PATH", os.defpath), session.folder / "shims", session.config.e2e)
        variables = {"DEVSPACE_USAGE_FILE": str(_usage_file(session)), "PATH": path}
        if session.is_confined:
            _usage_file(session).touch()
        return Launch([*self.located(session.checkout)], variables, access=Access(write=[_usage_file(session)]))

    def headless(self, session: Session, prompt: str, options: Headless) -> Launch:
        file = WorkerFolder(session.folder).prompt
        file.write_text(prompt)
        launch = self.launch(session, prompt)
        return replace(launch, environment=launch.environment | {"DEVSPACE_PROMPT_FILE": str(file)}, stdin=prompt)

    def read_output(self, session: Session, line: str) -> list[Event]:
        return [Event(Kind.TEXT, line.rstrip("\n"))]

    def read_hook(self, session: Session, payload: Json) -> HookCall:
        return HookCall(Moment.OTHER, [])

    def answer_hook(self, session: Session, payload: Json, verdict: Verdict) -> str | None:
        return ""

    def follow(self, session: Session) -> list[Event]:
        usages = map(_usage, new_records(_usage_file(session), session.memory))
        return [Event(Kind.USAGE, usage=usage) for usage in usages if usage]

    def diagnose(self, checkout: Path, environment: Mapping[str, str], home: Path | None) -> list[Finding]:
        try:
            require_installed(self, environment, checkout)
        except DevspaceError as error:
            return [Finding.of(error)]
        return [Finding("ok", f"{self.name} is a command agent: its spend is counted only if it reports it")]


def _usage_file(session: Session) -> Path:
    return session.folder / "usage.jsonl"


def _usage(record: Json) -> Usage | None:
    tokens = {ours: record.get(theirs, 0) for theirs, ours in _TOKEN_FIELDS.items()}
    if not (
        {"id", "model"} <= record.keys() and all(type(count) is int and 0 <= count < 1e12 for count in tokens.values())
    ):
        return None
    return Usage(f"command:{record['id']}", str(record["model"]), time.time(), **tokens)
