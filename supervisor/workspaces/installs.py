"""Keeps the result of `install`, so that later workspaces get it without running the command.

Each result is a folder: an untouched copy of the files, a record, and spares. A spare is what a workspace had when it
was done with it. It is moved into the next one and mended there, which costs far less than a copy.
"""

import contextlib
import fcntl
import json
import os
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from devspace.supervisor.system.folder import WorkerFolder
from devspace.supervisor.system.git import Git
from devspace.supervisor.system.locks import locked
from devspace.supervisor.system.nofollow import move, read
from devspace.supervisor.system.repo import Repo, private_dir, write_json
from devspace.supervisor.workspaces.environment import overlay_of
from devspace.supervisor.workspaces.folders import clear_away, files_in, is_folder, lies_in
from devspace.supervisor.workspaces.install_inputs import Inputs, listing, stamps_in
from devspace.supervisor.workspaces.replicas import Original, Stamps
from devspace.supervisor.workspaces.trash import throw_away

KEPT_RESULTS = 3
KEPT_SPARES = 3
_HELD = "installed.json"
_SHARED_BY_TOOLS = (".cache", ".config", ".local", ".local/share")
_ONLY_SAVE_TIME = (".npm", ".cache/pip", ".cache/uv", ".cache/yarn", ".cache/pnpm", ".local/share/pnpm", ".bun")


def store_of(repo: Repo) -> Path:
    return repo.data_dir / "installs"


@dataclass(frozen=True)
class Install:
    """For a worktree that has just been checked out, in which nothing has run."""

    repo: Repo
    folder: WorkerFolder
    line: str
    environment: Mapping[str, str]

    def provide(self, run: Callable[[], object], wait: Callable[[], object]) -> bool:
        """True if a kept result served. Otherwise it has called `run`, which is to raise if the command fails.

        `wait` is called over and over while another workspace runs the same install.
        """
        inputs, store = Inputs(self.folder.worktree), private_dir(store_of(self.repo))
        if inputs.has_dependencies:
            run()
            return False
        packages = read(overlay_of(self.folder) / "underneath")
        # Only a confined one's result has what it put in the home.
        packages += "\0confined" * self.folder.is_confined
        key = inputs.key(self.line, self.repo.subfolder, self.environment, packages)
        made_at = self._commit if self.folder.is_confined else ""
        try:
            if self._reuse(key, inputs, wait):
                return True
            with locked(store / f"{key[:2]}.lock", fcntl.LOCK_EX, wait):
                # With a result there that does not fit, the others would only wait to find that ours does not either.
                if not any(store.glob(f"{key}-*")):
                    self._make(run, key, inputs, made_at, wait)
                    return False
            if self._reuse(key, inputs, wait):
                return True
            self._make(run, key, inputs, made_at, wait)
            return False
        finally:
            _prune(store, KEPT_RESULTS)

    def _make(
        self, run: Callable[[], object], key: str, inputs: Inputs, made_at: str, wait: Callable[[], object]
    ) -> None:
        # So that whatever is there afterwards is this command's doing.
        for path in _downloads(self.folder.home):
            clear_away(path)
        run()
        self._keep(key, inputs, made_at, wait)

    def _reuse(self, key: str, inputs: Inputs, wait: Callable[[], object]) -> bool:
        store = store_of(self.repo)
        with locked(store / "use.lock", fcntl.LOCK_SH, wait):
            for result in store.glob(f"{key}-*"):
                try:
                    record = json.loads((result / "record.json").read_text())
                    original = Original(**record["original"])
                    fits = inputs.digest(record["sources"]) == record["digest"] and self._has_room(original, record)
                    if fits and self._builds_on(record.get("commit", "")):
                        with _restored_on_failure(overlay_of(self.folder)):
                            self._put(result, original, None)
                        return True
                except (OSError, ValueError):
                    clear_away(result)  # Damaged. The command will make it again.
        return False

    @cached_property
    def _commit(self) -> str:
        """Asked before anything has run here."""
        return Git(self.folder.worktree).run("rev-parse", "HEAD")

    def _builds_on(self, commit: str) -> bool:
        """An install runs the project's code. What a sandbox made of work that never landed must reach no other."""
        return not commit or self.repo.git.is_ancestor(commit, self._commit)

    def _has_room(self, original: Original, record: dict[str, list[str]]) -> bool:
        """Whether it can go here, and with no harm to the worktree's own files."""
        here = self.folder.path
        taken = (os.path.lexists(self.folder.worktree / path) for path in record["made"])
        reachable = (lies_in(here / root, here) for root in original.roots)
        return (original.movable or original.made_in == str(here)) and all(reachable) and not any(taken)

    def _put(self, result: Path, original: Original, stamps: Stamps | None) -> None:
        here = self.folder.path
        os.utime(result)
        try:
            stamps = original.put(result / "files", here, stamps or self._take_spare(result, original))
        except OSError:
            for root in original.roots:
                if not (here / root).is_file():
                    clear_away(here / root)
            raise
        write_json(here / _HELD, {"result": str(result), "in": str(here), "roots": original.roots, "stamps": stamps})

    def _take_spare(self, result: Path, original: Original) -> Stamps:
        here = self.folder.path
        clear_away(taken := here / "spare")
        for spare in sorted(result.glob("spares/*"), reverse=True):
            try:
                spare.rename(taken)
            except OSError:
                continue  # Another workspace was quicker.
            held = json.loads((taken / _HELD).read_text())
            for root in original.roots:
                if os.path.lexists(taken / root):
                    clear_away(here / root)
                    move(taken / root, here / root)
            clear_away(taken)
            stale = set(original.addressed if held["in"] != str(here) else ())
            return {path: stamp for path, stamp in held["stamps"].items() if path not in stale}
        return {}

    def _keep(self, key: str, before: Inputs, made_at: str, wait: Callable[[], object]) -> None:
        here, worktree, store = self.folder.path, self.folder.worktree, store_of(self.repo)
        _, after = listing(worktree)
        # What it did to a copied or an edited file cannot be told from what was there.
        if any(stamps_in(worktree / path) != stamps for path, stamps in before.loose.items()):
            return
        changed = [path for path in after if path not in before.loose]
        if not all(os.path.lexists(worktree / path) for path in changed):
            return
        roots = [worktree / path for path in changed] + [path for path in [overlay_of(self.folder)] if path.exists()]
        roots += _downloads(self.folder.home)
        clear_away(draft := here / "result")
        try:
            original, stamps = Original.take(here, [str(root.relative_to(here)) for root in roots], draft / "files")
            rewritten = [path for path in changed if path in before.versions]
            made = [path for path in changed if path not in before.versions]
            sources = rewritten + before.sources_of(made, (here / path for path in original.files))
            record = {"original": vars(original), "made": made, "sources": sources, "digest": before.digest(sources)}
            write_json(draft / "record.json", record | {"commit": made_at})
        except OSError:
            clear_away(draft)  # No room, or a file that cannot be read. The install itself stands.
            return
        with locked(store / "use.lock", fcntl.LOCK_SH, wait):
            self._put(draft.rename(store / f"{key}-{time.time_ns()}"), original, stamps)


def _downloads(home: Path, below: str = "") -> Iterator[Path]:
    """What commands have put in a sandbox's own home, such as browsers and crates. No other workspace sees it there."""
    for path in sorted((home / below).iterdir()) if is_folder(home / below) else ():
        if (name := str(path.relative_to(home))) in _SHARED_BY_TOOLS:
            yield from _downloads(home, name)
        # Mount points leave empty files and folders behind.
        elif name not in _ONLY_SAVE_TIME and any(file.lstat().st_size for file in files_in(path)):
            yield path


def held_paths(folder: WorkerFolder) -> list[Path]:
    """What the workspace has of a kept result."""
    held = folder.path / _HELD
    return [folder.path / root for root in json.loads(held.read_text())["roots"]] if held.exists() else []


def hand_on(folder: WorkerFolder, worktree: Path | None) -> None:
    """Take what was installed out of a worktree that has no processes and no more use for it, to keep as a spare."""
    if not worktree or not (folder.path / _HELD).exists():
        (folder.path / _HELD).unlink(missing_ok=True)
        return
    clear_away(spare := folder.path / "spare")
    move(folder.path / _HELD, spare / _HELD)
    # Whatever cannot be moved is copied afresh for the next workspace.
    with contextlib.suppress(OSError, ValueError):
        held = json.loads((spare / _HELD).read_text())
        for root in held["roots"]:
            top, _, rest = root.partition("/")
            source = worktree / rest if top == folder.worktree.name else folder.path / root
            if os.path.lexists(source) and lies_in(source, folder.path):
                move(source, spare / root)
        if folder.is_confined:
            _drop_compiled(spare)
        spares = Path(held["result"], "spares")
        spares.mkdir(exist_ok=True)
        if len(list(spares.iterdir())) < KEPT_SPARES:
            spare.rename(spares / str(time.time_ns()))
    throw_away(spare)


def _drop_compiled(spare: Path) -> None:
    """Mending spares what Python has compiled since the install, and a worker could have written that itself."""
    for parent, folders, _ in os.walk(spare):
        if "__pycache__" in folders:
            folders.remove("__pycache__")
            clear_away(Path(parent, "__pycache__"))


def forget(repo: Repo) -> None:
    if store_of(repo).exists():
        _prune(store_of(repo), 0)


def _prune(store: Path, kept: int) -> None:
    """Remove all but the results that were used last. If one is being read, the next call will."""
    with contextlib.suppress(BlockingIOError), locked(store / "use.lock", fcntl.LOCK_EX | fcntl.LOCK_NB):
        for result in sorted(store.glob("*-*"), key=lambda path: -path.stat().st_mtime_ns)[kept:]:
            (result / "record.json").unlink(missing_ok=True)
            clear_away(result)


@contextlib.contextmanager
def _restored_on_failure(overlay: Path) -> Iterator[None]:
    """Without its overlay, the command would install into the user's own Python."""
    clear_away(bare := overlay.with_suffix(".bare"))
    if overlay.exists():
        overlay.rename(bare)
    try:
        yield
    except BaseException:
        if bare.exists():
            clear_away(overlay)
            bare.rename(overlay)
        raise
    clear_away(bare)
