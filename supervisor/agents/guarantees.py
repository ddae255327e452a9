"""Where a CLI falls short of what devspace promises. `doctor` shows these, and docs/agents.md tabulates them."""

from devspace.supervisor.agents.adapter import Finding

_CUT_OFF = "a reply that is cut off, and fees for web search, are not counted"
SHORTFALLS = {
    "claude": {"Exact spend": _CUT_OFF},
    "codex": {
        "Exact spend": _CUT_OFF,
        "e2e queue": "a run typed into an open shell is not queued, and a long wait costs a request",
    },
    "gemini": {
        "Exact spend": _CUT_OFF,
        "Git guard": "the project's own git hooks do not run, as Gemini switches them off",
        "Caps": "a side request, such as routing or compression, is counted but not held back",
        "Your settings": "hooks cannot reach devspace from inside `tools.sandbox`, so that setting is refused",
    },
}


def shortfalls(name: str, cli: str) -> list[Finding]:
    return [Finding("note", f"{name}: {text}") for point, text in SHORTFALLS[cli].items()]
