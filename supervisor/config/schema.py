"""Every configuration key, with its default. `loading` reads them from files. Times are in seconds."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field


class AgentFiles(Struct, frozen=True):
    """What steers an agent CLI, for the layers that must guard or copy it and know no adapter."""

    folder: str
    """Its settings in a project."""
    instructions: tuple[str, ...]
    personal: tuple[str, ...] = ()
    """Instructions that are never meant to be committed."""
    settings: dict[str, str] = {}
    """Files beside that folder, each with a text that sets nothing. `%s` stands for a comment."""
    home_variable: str = ""
    """Names the user's own folder for it."""


KNOWN_AGENTS = {
    "claude": AgentFiles(
        ".claude",
        ("CLAUDE.md",),
        personal=("CLAUDE.local.md",),
        settings={".mcp.json": '{"$comment": "%s", "mcpServers": {}}\n'},
        home_variable="CLAUDE_CONFIG_DIR",
    ),
    "codex": AgentFiles(".codex", ("AGENTS.md",), personal=("AGENTS.override.md",), home_variable="CODEX_HOME"),
    "gemini": AgentFiles(".gemini", ("GEMINI.md",), home_variable="GEMINI_CLI_HOME"),
    "opencode": AgentFiles(
        ".opencode",
        ("AGENTS.md", "CONTEXT.md"),
        # It adds a `$schema` to a file that has none.
        settings=dict.fromkeys(
            ("opencode.json", "opencode.jsonc", "tui.json", "tui.jsonc"), '// %s\n{"$schema": "none"}\n'
        ),
        home_variable="OPENCODE_CONFIG_DIR",
    ),
}
"""The agent CLIs. Each has a package of that name in agents/, and is registered nowhere else."""

_MOST = 10**9
Count = Annotated[int, Meta(ge=1, le=_MOST)]
Positive = Annotated[float, Meta(gt=0, le=_MOST)]
Rate = Annotated[float, Meta(ge=0, le=_MOST)]
Text = Annotated[str, Meta(pattern=r"^[^\0]*$")]
Entry = Annotated[str, Meta(pattern=r"^\s*[^\s\0][^\0]*$")]


class GateSettings(Struct, frozen=True):
    check: Text | None = None
    target: Text | None = None
    remote: Text | None = None
    attempts: Count = 3
    review: bool = False
    reviewer: Text | None = None
    parallel: Count = 1
    """Checks at once."""
    squash: bool = False
    """One commit for each task, and no merge commit anywhere."""
    message: Text | None = None
    """The subject of each commit, with the placeholders of `subjects`."""
    union: tuple[Entry, ...] = ()
    protect: tuple[Entry, ...] = ()
    """More files that define the check."""
    timeout: Positive = 3600
    """For `setup` and `check` together, on one candidate."""
    lease: Positive = 300
    """How long a claim on the remote lasts without renewal."""


class Budget(Struct, frozen=True):
    task_usd: Positive = 10.0
    task_turns: Count = 200
    sprint_usd: Positive = 100.0


class Limits(Struct, frozen=True):
    repository_workers: Count | None = None
    machine_workers: Count | None = None
    free_memory_mb: Annotated[int, Meta(ge=0, le=_MOST)] = 512
    """No worker starts while less than this is available."""
    task_timeout: Positive | None = None
    stall: Positive = 900
    """A running worker that shows no progress for this long is flagged."""


class AgentSettings(Struct, frozen=True):
    command: tuple[Text, ...] = ()
    """A command agent's program; for a CLI that devspace knows, the way to start it."""
    cli: Text | None = None
    """Makes this name a variant of a known CLI."""
    model: Text | None = None
    homes: tuple[Entry, ...] = ()


class McpServer(Struct, frozen=True):
    command: tuple[Text, ...] = ()
    url: Text | None = None


class Price(Struct, frozen=True):
    """Dollars per million tokens. A cache price left out is the input price."""

    input: Rate
    output: Rate
    cache_read: Rate | None = None
    cache_write: Rate | None = None
    cache_write_1h: Rate | None = None


class E2eSettings(Struct, frozen=True):
    commands: tuple[Entry, ...] = ()
    """Commands that a worker's hook puts through the queue, such as "npm run e2e"."""
    runners: tuple[Entry, ...] = ()
    """More programs that count as test runs when begun outside the queue."""
    pid_file: Text | None = None


class LockSettings(Struct, frozen=True):
    capacity: Count = 1
    max_hold: Positive | None = None


class SandboxSettings(Struct, frozen=True):
    mode: Literal["auto", "on", "off"] = "auto"
    """`auto` confines unattended agent CLIs, and any task with text from GitHub."""
    read: tuple[Entry, ...] = ()
    write: tuple[Entry, ...] = ()
    env: tuple[Entry, ...] = ()


class Alerts(Struct, frozen=True):
    bell: bool = True
    terminal: bool = True
    command: Text | None = None


class ScreenSettings(Struct, frozen=True):
    theme: Literal["dark", "light"] = "dark"
    keys: dict[str, Text] = field(default_factory=dict)


class GitHubSettings(Struct, frozen=True):
    label: Entry = "devspace"
    daily_usd: Positive = 50.0
    """What the tasks that `watch` takes may spend together, in any 24 hours."""


class ChatSettings(Struct, frozen=True):
    users: tuple[Entry, ...] = ()


class Config(Struct, frozen=True):
    workers: Count = 4
    agent: str = "claude"
    escalate: Text | None = None
    permissions: Literal["inherit", "unattended"] = "inherit"
    install: Text | None = None
    setup: Text | None = None
    cache: tuple[Entry, ...] = ()
    copy: tuple[Entry, ...] = ()
    gate: GateSettings = GateSettings()
    sandbox: SandboxSettings = SandboxSettings()
    budget: Budget = Budget()
    limits: Limits = Limits()
    agents: dict[str, AgentSettings] = field(default_factory=dict)
    mcp: dict[str, McpServer] = field(default_factory=dict)
    prices: dict[str, Price] = field(default_factory=dict)
    e2e: E2eSettings = E2eSettings()
    locks: dict[str, LockSettings] = field(default_factory=dict)
    alerts: Alerts = Alerts()
    screen: ScreenSettings = field(default_factory=ScreenSettings)
    github: GitHubSettings = GitHubSettings()
    chat: ChatSettings = ChatSettings()
