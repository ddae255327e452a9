"""What devspace needs from an agent CLI. Nothing outside this package knows which one runs."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path

from devspace.supervisor.agents.events import Event
from devspace.supervisor.agents.logs import Json as Json
from devspace.supervisor.config.schema import AgentSettings, Config
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.folder import WorkerFolder
from devspace.supervisor.system.repo import private_dir
from devspace.supervisor.workspaces.sandbox import toolchains
from devspace.supervisor.workspaces.sandbox.confinement import Access, home_of, record_of

HOOK_TIMEOUT = 3600
"""Seconds that a CLI must give a hook. With no supervisor the hook waits, and ends the agent before this passes."""
QUEUE_TIMEOUT = 7200
"""Seconds that a CLI must give a command that waits in the e2e queue and then runs."""


@dataclass
class Session:
    """One worker's or job's agent."""

    name: str
    folder: Path
    """Private to the session and kept between launches: for settings files."""
    cwd: Path
    checkout: Path
    """The project's folder in the user's own checkout."""
    common: Path
    """The git directory, which the agent must be able to write: commits and `devspace done` go there."""
    instructions: Path | None
    """Must reach the model, beside the repository's own instructions."""
    hook: tuple[str, ...]
    """The command for every hook. It passes the payload on and prints the reply, waiting if nobody answers.
    With `--no-wait` added, it gives up at once instead: for hooks that hold nothing back."""
    config: Config
    environment: Mapping[str, str]
    """What the CLI starts with, before the adapter's additions."""
    model: str | None = None
    home: Path | None = None
    """From the agent's pool of homes. None is the user's own."""
    conversation: str = ""
    """The conversation to continue. Empty starts one."""
    memory: Json = field(default_factory=dict)
    """The adapter's notes. Stored as JSON, in the same transaction as the usage read with them. No secrets."""
    needs_own_sandbox: bool = False
    """It is to be confined, on a system where devspace cannot do that. The CLI must then confine its commands."""

    @property
    def is_confined(self) -> bool:
        """It runs in devspace's sandbox, where it can write only the folders inside `folder`."""
        return WorkerFolder(self.folder).is_confined

    @property
    def own_sandbox_writes(self) -> list[Path]:
        """What a CLI's own sandbox must let commands write, besides the worktree and the queue's folder."""
        named = (self.checkout / Path(entry).expanduser() for entry in self.config.sandbox.write)
        folder = WorkerFolder(self.folder)
        # Codex's sandbox does not start if one is missing.
        own = [private_dir(folder.inbox) if self.is_confined else self.common, private_dir(folder.notes)]
        return [*own, *filter(Path.exists, named)]


@dataclass(frozen=True)
class Headless:
    """Options of a run without a terminal."""

    read_only: bool = False
    schema: Json | None = None
    """Asks for an answer of this JSON shape, as `Event.answer`. The caller still validates it."""
    images: tuple[Path, ...] = ()
    quotes_work: bool = False
    """The prompt holds another agent's text, so the CLI must attach no outside file that it names."""


@dataclass(frozen=True)
class Launch:
    argv: list[str]
    environment: dict[str, str] = field(default_factory=dict)
    """Added to the session's."""
    stdin: str = ""
    """Headless runs only."""
    typed: str = ""
    """A prompt that the CLI cannot take as an argument. It is pasted once the CLI has reported STARTED."""
    access: Access = field(default_factory=Access)
    """What the CLI needs if it is confined, such as its login."""


class Moment(Enum):
    """The point at which a hook holds the agent, which decides what a verdict can do."""

    PROMPT = auto()  # halt
    BEFORE_TOOL = auto()  # halt, deny, command
    AFTER_TOOL = auto()  # halt, message
    TURN_END = auto()  # halt, message (which sends the agent back to work)
    OTHER = auto()


@dataclass(frozen=True)
class HookCall:
    moment: Moment
    events: list[Event]
    command: str | None = None
    """Before a tool: the shell command about to run."""
    cwd: Path | None = None
    subagent: bool = False
    """Messages are kept for the main agent."""
    writes: tuple[str, ...] = ()
    """Before a tool: the files that an edit tool is about to change, as the agent names them."""


@dataclass(frozen=True)
class Verdict:
    halt: str = ""
    """Why no further request may be made. The agent's processes are ended right after."""
    deny: str = ""
    command: str = ""
    """Run this instead, allowing it QUEUE_TIMEOUT."""
    message: str = ""


@dataclass(frozen=True)
class Finding:
    """One line of `doctor`."""

    level: str
    """One of "ok", "note" (a standing shortfall), "warning" or "problem"."""
    text: str
    fix: str = ""

    @classmethod
    def of(cls, error: DevspaceError) -> "Finding":
        return cls("problem", error.message, error.hint)


class Adapter(ABC):
    has_hooks = True
    """False: the program's exit status is all that it reports."""
    default_command: tuple[str, ...] = ()
    package = ""
    """On npm."""
    variables: tuple[str, ...] = ()
    """Those of the user's that it gets when confined, such as its key. A name may have a `*`."""

    def __init__(self, name: str, settings: AgentSettings) -> None:
        self.name = name
        self.settings = settings
        self.command = settings.command or self.default_command

    def located(self, checkout: Path) -> tuple[str, ...]:
        """The command, fit to be run from any folder."""
        return locate(self.command[0], checkout), *self.command[1:]

    @abstractmethod
    def launch(self, session: Session, prompt: str) -> Launch:
        """Write the session's settings and say how to start it in a pane. May be slow: it runs in a thread."""

    @abstractmethod
    def headless(self, session: Session, prompt: str, options: Headless) -> Launch:
        """The same for one turn without a terminal, never prompting. Hooks and `follow` work as in a pane."""

    @abstractmethod
    def read_output(self, session: Session, line: str) -> list[Event]:
        """A line of a headless run's output: STARTED, TEXT, COMMAND_RUNNING, FILE_CHANGED, COMPLETED or FAILED."""

    @abstractmethod
    def read_hook(self, session: Session, payload: Json) -> HookCall: ...

    @abstractmethod
    def answer_hook(self, session: Session, payload: Json, verdict: Verdict) -> str | None:
        """What the hook prints. None keeps it waiting: the way to halt a CLI that has no word for that."""

    @abstractmethod
    def follow(self, session: Session) -> list[Event]:
        """What the CLI's logs have gained: all usage, and changes of state that no hook reports.

        Called after every hook, every few seconds, and after the CLI has ended. Cheap when there is nothing new.
        """

    @abstractmethod
    def diagnose(self, checkout: Path, environment: Mapping[str, str], home: Path | None) -> list[Finding]:
        """Is it installed, a tested version, logged in and trusted here? What can it not guarantee?"""

    def login(self, home: Path) -> Launch | None:
        """How a person logs in to one of the homes."""
        return None

    def credential_files(self, home: Path | None, environment: Mapping[str, str]) -> list[Path]:
        """Where a home's login is kept, so that copies can be noticed."""
        return []


def programs_of(session: Session, command: tuple[str, ...]) -> Access:
    """What a confined agent must be able to read in order to start, and to start its MCP servers."""
    words = [*command, *(word for server in session.config.mcp.values() for word in server.command)]
    record = record_of(WorkerFolder(session.folder))
    # A file that the user has made writable, such as a server's database, must stay so.
    return Access([path for path in toolchains.named_in(words, home_of(session.environment)) if not record.shows(path)])


def locate(program: str, checkout: Path) -> str:
    """A relative path in the configuration starts at the checkout. A bare name is left for PATH."""
    return str(checkout / Path(program).expanduser()) if "/" in program else program
