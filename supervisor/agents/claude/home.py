"""Where Claude Code keeps things."""

import glob
from collections.abc import Iterator, Mapping
from pathlib import Path

from devspace.supervisor.agents.adapter import Session
from devspace.supervisor.agents.logs import new_records
from devspace.supervisor.agents.private_home import PrivateHome

HOME_VARIABLE = "CLAUDE_CONFIG_DIR"
CREDENTIALS = ".credentials.json"


def config_dir(home: Path | None, environment: Mapping[str, str]) -> Path:
    return Path(home or environment.get(HOME_VARIABLE) or Path(environment.get("HOME") or Path.home(), ".claude"))


def private_home(session: Session) -> PrivateHome:
    return PrivateHome(config_dir(session.home, session.environment), session.folder / "claude", session.is_confined)


def state_file(home: Path | None, environment: Mapping[str, str]) -> Path:
    """Holds the answers to the first-run and trust dialogs."""
    return Path(home or environment.get(HOME_VARIABLE) or environment.get("HOME") or Path.home(), ".claude.json")


def transcript_pattern(conversation: str) -> str:
    return f"projects/*/{glob.escape(conversation.replace('/', ''))}.jsonl"


def transcripts_of(folder: Path, conversation: str) -> Iterator[Path]:
    return folder.glob(transcript_pattern(conversation))


def has_conversation(folder: Path, conversation: str) -> bool:
    """A process that ended before its first prompt was logged leaves nothing that can be resumed."""
    files = transcripts_of(folder, conversation)
    return any(record.get("type") == "user" for file in files for record in new_records(file, {}, (b'"user"',)))
