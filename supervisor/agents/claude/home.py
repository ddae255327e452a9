"""Where Claude Code keeps things. devspace only ever reads them."""

import glob
from collections.abc import Iterator, Mapping
from pathlib import Path

from devspace.supervisor.agents.logs import new_records

HOME_VARIABLE = "CLAUDE_CONFIG_DIR"


def config_dir(home: Path | None, environment: Mapping[str, str]) -> Path:
    return Path(home or environment.get(HOME_VARIABLE) or Path(environment.get("HOME") or Path.home(), ".claude"))


def state_file(home: Path | None, environment: Mapping[str, str]) -> Path:
    """Holds the answers to the first-run and trust dialogs."""
    return Path(home or environment.get(HOME_VARIABLE) or environment.get("HOME") or Path.home(), ".claude.json")


def transcripts_of(folder: Path, conversation: str) -> Iterator[Path]:
    return folder.glob(f"projects/*/{glob.escape(conversation.replace('/', ''))}.jsonl")


def has_conversation(folder: Path, conversation: str) -> bool:
    """A process that ended before its first prompt was logged leaves nothing that can be resumed."""
    files = transcripts_of(folder, conversation)
    return any(record.get("type") == "user" for file in files for record in new_records(file, {}, (b'"user"',)))
