"""Brings a store that an earlier devspace wrote up to date."""

import json
import sqlite3
from typing import Any

import msgspec

from devspace.supervisor.core.task import Task
from devspace.supervisor.core.task_table import write_task

Json = dict[str, Any]
BEFORE_FORMAT_2 = """
ALTER TABLE tasks RENAME TO flat_tasks;
ALTER TABLE sprints ADD COLUMN finished INTEGER NOT NULL DEFAULT 0;
"""
"""To run before the new tables are made."""


def to_format_2(db: sqlite3.Connection) -> None:
    """Format 1 had one flat record for a task and one for its worker. The caller holds a transaction."""
    paused = set()
    for name, record in db.execute("SELECT name, record FROM sprints").fetchall():
        sprint = json.loads(record)
        sprint["remote_usd"] = sprint.pop("elsewhere_usd")
        db.execute("UPDATE sprints SET record = ? WHERE name = ?", (json.dumps(sprint), name))
        if sprint["paused"]:
            paused.add(name)
    for (record,) in db.execute("SELECT record FROM flat_tasks").fetchall():
        task = json.loads(record)
        # A pause used to pass over work that the gate had held up, which the next supervisor would then land.
        if task["cause"] == "gate" and task["sprint"] in paused and not task["wanted"]:
            task |= {"state": "paused", "cause": "stop", "reason": "paused by a person"}
        write_task(db, msgspec.convert(_task(task), Task))
    db.execute("DROP TABLE flat_tasks")


def _task(old: Json) -> Json:
    return _pick(
        old,
        "serial sprint spec position since started_at wanted external approval attempts check_output summary "
        "open_points saved_ref extra_usd extra_turns warned machine dropped",
    ) | {"status": _status(old) | {"reason": old["reason"]}, "worker": old["worker"] and _worker(old)}


def _status(old: Json) -> Json:
    commit = old["submitted"]
    submission = {"commit": commit, "reviewed": old["reviewed"] == commit}
    match old["state"], old["cause"]:
        case state, "elsewhere":
            return {"type": "Remote", "state_there": state}
        case "ready", "":
            return {"type": "Ready", "not_before": old["not_before"]}
        case "landing", _:
            return {"type": "AtGate", **submission}
        case "waiting", "gate":
            return {"type": "HeldUp", **submission}
        case "waiting", "review":
            return {"type": "InReview", "commit": commit}
        case "paused", "stop":
            resume_to = {"type": "AtGate", **submission} if commit else None
            return {"type": "Paused", "resume_to": resume_to, "removed": old["reason"] == "removed from the ledger"}
        case "paused", "limit":
            return {"type": "RateLimited", "until": old["not_before"]}
        case "landed", _:
            return {"type": "Landed", "commit": old["landed_as"], "submitted": commit}
        case state, "cap":
            return {"type": "Capped" if state == "paused" else "Unfunded"}
    by_cause = {"stall": "Stalled", "prompt": "AtDialog", "question": "Asking"}
    return {"type": by_cause.get(old["cause"], old["state"].title())}


def _worker(task: Json) -> Json:
    old = task["worker"]
    # The git guard of a live run calls modules that have moved. An agent CLI loses nothing by being resumed.
    ending = old["ending"] or old["agent_kind"] != "command"
    done, question = {"type": "Done", "at": old["done_at"]}, {"type": "Question", "text": old["asked"]}
    workspace = _pick(old, "base port merge_target") | _pick(task, "conflicts")
    return _pick(old, "folder branch pane") | {
        "workspace": workspace if old["base"] else None,
        "conversation": _pick(old, "agent home briefed memory", kind="agent_kind", id="conversation"),
        "run": _pick(
            old,
            "pid launched_at progress_at set_up heard_from to_type idle dialog_in_subagent reminded",
            number="run",
            attempt="handed_back",
        )
        | {"phase": "over" if not old["live"] else "ending" if ending else "live", "activity": task["activity"]},
        "report": done if old["done_at"] else question if old["asked"] else None,
        "setbacks": _pick(old, "crashes bad_homes", rate_limits="limits_met", seconds_worked="worked"),
        "start_over": task["start_over"],
    }


def _pick(record: Json, same: str, **renamed: str) -> Json:
    return {name: record[name] for name in same.split()} | {new: record[old] for new, old in renamed.items()}
