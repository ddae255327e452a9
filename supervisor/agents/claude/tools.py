"""Claude Code's tool calls, in plain words."""

from devspace.supervisor.agents.events import Event, Kind, Why
from devspace.supervisor.agents.logs import Json, as_objects, as_text

SHELLS = ("Bash", "Monitor")
EDITORS = ("Edit", "Write", "NotebookEdit")
_DOING = {
    "Agent": "asking a subagent",
    "Glob": "searching files",
    "Grep": "searching files",
    "Read": "reading files",
    "WebFetch": "reading the web",
    "WebSearch": "searching the web",
}


def activity(tool: str, arguments: Json) -> Event:
    if tool in SHELLS:
        return Event(Kind.COMMAND_RUNNING, _subject(arguments))
    if tool in EDITORS:
        return Event(Kind.FILE_CHANGED, _subject(arguments))
    return Event(Kind.WORKING, _DOING.get(tool, f"using {tool}"))


def dialog(tool: str, arguments: Json) -> Event:
    if tool == "AskUserQuestion":
        questions = " ".join(as_text(item.get("question")) for item in as_objects(arguments.get("questions")))
        return Event(Kind.NEEDS_INPUT, f"asks: {questions}", Why.QUESTION)
    subject = _subject(arguments)
    return Event(Kind.NEEDS_INPUT, f"needs permission for {tool}" + (f": {subject}" if subject else ""), Why.PERMISSION)


def _subject(arguments: Json) -> str:
    names = ("command", "file_path", "notebook_path", "url", "query", "path")
    return next(filter(None, (as_text(arguments.get(name)) for name in names)), "")
