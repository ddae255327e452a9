"""A worker's folder: its instructions and settings, with the worktree below so that they cannot be committed."""

import json
import os
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

FOLDER_VARIABLE = "DEVSPACE_WORKER"
"""Set to the folder's path for every process of a worker or job. It also marks those processes as that worker's."""
SOCKET_INSIDE = Path("/run/devspace/socket")
"""Where a confined command finds its folder's `socket`."""
_CLONE_SETTINGS = "devspace-clone.gitconfig"


@dataclass(frozen=True)
class Assignment:
    """What commands run inside a worker need to know, with or without a supervisor."""

    task: str
    """SPRINT/ID."""
    serial: int
    checkout: str
    common: str
    branch: str
    target: str
    union: list[str]
    socket: str
    subfolder: str = ""


@dataclass(frozen=True)
class WorkerFolder:
    path: Path

    @cached_property
    def worktree(self) -> Path:
        return self.path / "worktree"

    @property
    def instructions(self) -> Path:
        return self.path / "CLAUDE.md"

    @property
    def prompt(self) -> Path:
        return self.path / "prompt.md"

    @property
    def typed(self) -> Path:
        """The prompt for a CLI that cannot take it as an argument."""
        return self.path / "typed.txt"

    @property
    def last_screen(self) -> Path:
        """The pane as it was when the agent last ended, with its colours."""
        return self.path / "last-screen.txt"

    @property
    def bin(self) -> Path:
        """First on the worker's PATH: `devspace` and the git guard."""
        return self.path / "bin"

    @property
    def scope_file(self) -> Path:
        """The task's `files:`, if it has any. Apart from the assignment, since they can change during a run."""
        return self.path / "scope.json"

    @property
    def assignment_file(self) -> Path:
        return self.path / "devspace-worker.json"

    @property
    def notes(self) -> Path:
        """Records that `devspace sync` keeps up to date, which it must be able to do from inside a sandbox."""
        return self.path / "notes"

    @property
    def sandbox_file(self) -> Path:
        return self.path / "sandbox.json"

    @property
    def home(self) -> Path:
        """Takes the place of the user's in a sandbox, as `temporary` does of /tmp."""
        return self.path / "home"

    @property
    def temporary(self) -> Path:
        return self.path / "tmp"

    @property
    def socket(self) -> Path:
        """Like `inbox`, for this worker alone: whatever arrives there is known to be its own."""
        return self.path / "socket" / SOCKET_INSIDE.name

    @property
    def inbox(self) -> Path:
        return self.path / "inbox"

    @property
    def is_confined(self) -> bool:
        """Whether anything that its files can make run, git included, belongs in a sandbox."""
        return self.sandbox_file.exists()

    @property
    def is_around_us(self) -> bool:
        """Whether this process is inside the folder's sandbox."""
        try:
            return SOCKET_INSIDE.parent.samefile(self.socket.parent)
        except OSError:
            return False

    @property
    def clone(self) -> Path:
        """The private repository that a confined worktree belongs to, in place of the user's."""
        return self.path / "git"

    @property
    def clone_admin(self) -> Path:
        """The worktree's git directory in it."""
        return self.clone / "worktrees/devspace-worktree"

    @property
    def clone_settings(self) -> Path:
        """The user's git configuration, less their logins."""
        return self.path / _CLONE_SETTINGS

    @property
    def has_clone(self) -> bool:
        return self.clone_settings.exists()

    @classmethod
    def with_clone_around(cls, path: Path) -> "WorkerFolder | None":
        """The outermost such folder, since a worker could make a look-alike inside its own."""
        above = ""
        for name in path.parts[1:]:
            above += f"/{name}"
            if os.access(f"{above}/{_CLONE_SETTINGS}", os.F_OK):
                return cls(Path(above))
        return None

    @property
    def scratch(self) -> Path:
        """Temporary files of our own git commands in the sandbox. Each command can write only its own."""
        return self.path / "scratch"

    @property
    def displaced(self) -> Path:
        """Its ignored files whose place a merge of the target needed."""
        return self.path / "kept/displaced"

    @property
    def displaced_copies(self) -> Path:
        """The same for the files that were copied from the user's checkout."""
        return self.path / "kept/copies"

    def assignment(self) -> Assignment:
        return Assignment(**json.loads(self.assignment_file.read_text()))

    def write_assignment(self, assignment: Assignment) -> None:
        draft = self.assignment_file.with_suffix(".new")
        draft.write_text(json.dumps(asdict(assignment)))
        draft.replace(self.assignment_file)


def own_sandbox() -> WorkerFolder | None:
    """The folder in whose sandbox this process is."""
    folder = WorkerFolder(Path(os.environ.get(FOLDER_VARIABLE, "")))
    return folder if folder.is_around_us else None


def write_whole(path: Path, text: str, mode: int = 0o600) -> None:
    """No reader and no crash ever finds half of it."""
    draft = path.with_name(f"{path.name}.devspace")
    # Never through a link, which a confined worker could leave there.
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, mode), "wb") as file:
        file.write(os.fsencode(text))
    draft.replace(path)
