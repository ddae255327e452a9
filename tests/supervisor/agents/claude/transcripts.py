"""Transcripts written by hand, in the shape that the real CLI writes, and read through the adapter into a store."""

import json
import os
import sqlite3
from datetime import UTC, datetime

from devspace.supervisor.agents.adapter import Session
from devspace.supervisor.agents.claude.transcript import STATUS_FILE
from devspace.supervisor.agents.registry import adapter_for
from devspace.supervisor.config.schema import Config
from devspace.supervisor.core.schema import TABLES
from devspace.supervisor.spend import meter
from devspace.supervisor.spend.totals import task_totals

OPUS = "claude-opus-5-6"
START = 1_798_700_000


def reply(name, input=1000, output=100, at=0, model=OPUS, content=(), **usage):
    counts = {"input_tokens": input, "output_tokens": output, **usage}
    message = {"id": name, "role": "assistant", "model": model, "content": list(content), "usage": counts}
    return {"message": message, "type": "assistant", "timestamp": datetime.fromtimestamp(START + at, UTC).isoformat()}


def closing(input, output, model=OPUS):
    usd = (4 * input + 20 * output) / 1e6
    usage = {model: {"inputTokens": input, "outputTokens": output}}
    return {"type": "cost-state", "totalCostUSD": usd, "modelUsage": usage}


def encoded(record):
    return json.dumps(record, separators=(",", ":")).encode() + b"\n"


class Reader:
    def __init__(self, folder, config=None, db=None):
        self.folder, self.config = folder, config or Config()
        self.adapter = adapter_for("claude", self.config)
        environment = {"HOME": str(folder)}
        self.session = Session("s/T-1", folder, folder, folder, folder, None, ("hook",), self.config, environment)
        self.db = db or sqlite3.connect(":memory:", isolation_level=None)
        self.db.executescript(TABLES)

    def hook(self, name, conversation="c", **fields):
        path = str(self.folder / f"{conversation}.jsonl")
        payload = {"hook_event_name": name, "session_id": conversation, "transcript_path": path, **fields}
        return self.adapter.read_hook(self.session, payload).events + self.follow()

    def append(self, *records, file="c.jsonl"):
        (self.folder / file).parent.mkdir(parents=True, exist_ok=True)
        with (self.folder / file).open("ab") as log:
            log.writelines(record if isinstance(record, bytes) else encoded(record) for record in records)

    def status(self, usd, at):
        path = self.folder / STATUS_FILE
        path.write_text(json.dumps({"session_id": "c", "cost": {"total_cost_usd": usd}}))
        os.utime(path, (START + at, START + at))

    def follow(self):
        """As the supervisor does, which may have been restarted since: only what is stored carries over."""
        events = self.adapter.follow(self.session)
        self.db.execute("BEGIN")
        usages = [event.usage for event in events if event.usage]
        meter.record(self.db, meter.Payer("s", "T-1", 1, "worker", "claude"), usages, self.config.prices)
        self.db.execute("COMMIT")
        self.session.memory = json.loads(json.dumps(self.session.memory))
        return events

    def totals(self):
        self.follow()
        return task_totals(self.db, 1)
