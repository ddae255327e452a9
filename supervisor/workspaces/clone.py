"""The private clone behind a confined workspace.

A linked worktree shares the user's objects, refs, configuration and hooks, so whoever can commit in it can change them.
A confined worktree is linked to a bare repository in the workspace's folder instead, which borrows the user's objects
and has copies of the rest. Everything in it is the worker's to write. So git runs there only in the sandbox (see
`Git`), its files are touched only through `nofollow`, and its commits come out by `transfer`.
"""

import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from devspace.supervisor.system import nofollow
from devspace.supervisor.system.folder import FOLDER_VARIABLE, WorkerFolder
from devspace.supervisor.system.git import FETCH, Git, without_repository
from devspace.supervisor.system.repo import Repo, private_dir
from devspace.supervisor.workspaces import transfer
from devspace.supervisor.workspaces.folders import clear_away
from devspace.supervisor.workspaces.sandbox import confinement, settings
from devspace.supervisor.workspaces.sandbox.settings import GitEntries
from devspace.supervisor.workspaces.trees import is_on

_STAYS_REGISTERED = ("HEAD", "commondir", "gitdir", "reftable", "refs", "config.worktree", "locked", "info")
# These describe the user's own git folder, or would have git reach for something that is not in the sandbox.
_NOT_COPIED = re.compile(
    r"core\.(repositoryformatversion|bare|worktree|sharedrepository|fsmonitor.*)|extensions\..*|lfs\.storage"
    r"|branch\..*\..*|maintenance\..*|safe\.barerepository"
)
# The keys stay outside, and the gate signs what lands.
_UNSIGNED = [("commit.gpgsign", "false"), ("tag.gpgsign", "false"), ("tag.forcesignannotated", "false")]
# A command starts sooner with no network. It needs one only to write files that a filter or a remote has to supply.
_WRITE_FILES = ("checkout", "checkout-index", "merge", "read-tree", "reset")
_DOWNLOADS = re.compile(r"^\[filter |^\tpromisor ", re.MULTILINE)


def wrap_git(
    folder: WorkerFolder, argv: Sequence[str], cwd: Path, environment: Mapping[str, str], network: bool = True
) -> tuple[list[str], dict[str, str]]:
    """`confinement.wrap`, for a git command of ours, which may have an index or objects of its own."""
    index, objects = (Path(environment.get(name, "")) for name in ("GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"))
    own = [path for path in (index.parent, objects) if path.parent == folder.scratch]
    access = confinement.Access(write=own, variables=["GIT_AUTHOR_*", "GIT_COMMITTER_*", "EMAIL"], network=network)
    return confinement.wrap(folder, argv, cwd, environment, access)


def launcher(folder: WorkerFolder, env: Mapping[str, str], verb: str) -> list[str]:
    """What goes before `git VERB` to run it in the sandbox. It also takes away the variables that may not enter."""
    ours = {name: value for name, value in without_repository(os.environ).items() if name != FOLDER_VARIABLE}
    may_download = verb in _WRITE_FILES and _DOWNLOADS.search(nofollow.read(folder.clone_settings))
    argv, inside = wrap_git(folder, [], Path("/"), {**ours, **env}, network=bool(may_download))
    unset = (word for name in {*os.environ, *env} - inside.keys() for word in ("-u", name))
    # Anyone can read a command line, so it names only the values that we chose.
    chosen = (f"{name}={value}" for name, value in inside.items() if os.environ.get(name) != value)
    return ["env", *unset, *chosen, *argv]


def open_on(repo: Repo, folder: WorkerFolder, branch: str, registered: Path) -> None:
    """Make or repair the clone of a worker that has no processes. `registered` is its entry in the user's worktrees."""
    ref = f"refs/heads/{branch}"
    is_new = _make(repo, folder, ref)
    if not nofollow.read(folder.clone_admin / "HEAD"):
        has_strayed = registered.exists() and not is_on(registered, branch)
        head = has_strayed and Git(registered).resolve("HEAD")
        _take_over(registered, folder)
        nofollow.write(folder.clone_admin / "HEAD", f"{head or f'ref: {ref}'}\n")
    if not is_new:
        transfer.show_refs(repo, folder, branch)
        if not transfer.publish(repo, folder, branch) and (known := repo.git.resolve(ref)):
            nofollow.write(folder.clone / ref, f"{known}\n")


def open_at(repo: Repo, folder: WorkerFolder, commit: str, keep_index: bool) -> None:
    """A new clone on no branch, so that no setting, hook or ref that was left in the last one counts."""
    index, aside = folder.clone_admin / "index", folder.path / "index"
    has_index = keep_index and nofollow.copy(index, aside)
    clear_away(folder.clone)
    _make(repo, folder, commit)
    nofollow.write(folder.clone_admin / "HEAD", f"{commit}\n")
    if has_index:
        nofollow.move(aside, index)


def _make(repo: Repo, folder: WorkerFolder, start: str) -> bool:
    """All but the worktree's HEAD, written as files to spare the start of a sandbox. True if there was none."""
    clone, own = folder.clone, folder.clone_admin
    entries = copy_settings(folder, repo.root, folder.clone_settings)
    tidy(folder)
    for path in (clone / "refs/heads", own, folder.displaced, folder.displaced_copies):
        nofollow.make_folder(path)
    borrow(folder, repo.common, clone)
    nofollow.copy_folder(repo.common / "hooks", clone / "hooks")
    nofollow.write(own / "commondir", "../..\n")
    nofollow.write(own / "gitdir", f"{folder.worktree}/.git\n")
    # Not the worktree's branch, which git would take to be checked out twice.
    nofollow.write(clone / "HEAD", "ref: refs/heads/no-branch\n")
    is_new = not (clone / "config").exists() and not (clone / "packed-refs").exists()
    if is_new:
        transfer.seed_refs(repo, folder)
    basics = {
        "core.repositoryformatversion": "1",
        "extensions.objectformat": dict(entries).get("extensions.objectformat", "sha1"),
        "include.path": str(folder.clone_settings),
        "core.bare": "true",
    }
    # Only one that the worker has changed is worth the start of a sandbox.
    is_ours = nofollow.read(clone / "config") == (config := settings.git_file([*basics.items()]))
    if is_new or not (is_ours or Git(clone).attempt("config", "--local", "include.path").ok):
        nofollow.write(clone / "config", config)
    _fetch_missing(repo, entries, start)
    _fetch_lfs(repo, entries, start)
    return is_new


def _take_over(registered: Path, folder: WorkerFolder) -> None:
    """Bring in what git has kept for a linked worktree: which files a sparse one has, its index, a merge under way."""
    for path in registered.glob("*"):
        if path.name not in _STAYS_REGISTERED:
            clear_away(folder.clone_admin / path.name)
            nofollow.move(path, folder.clone_admin / path.name)
    nofollow.copy_folder(registered / "info", folder.clone_admin / "info")


def remove(folder: WorkerFolder) -> None:
    if folder.has_clone:
        # In one step: half a clone must never pass for work.
        with tempfile.TemporaryDirectory(dir=private_dir(folder.scratch), ignore_cleanup_errors=True) as aside:
            if folder.clone.exists():
                folder.clone.rename(Path(aside, "git"))
        folder.clone_settings.unlink()


def tidy(folder: WorkerFolder) -> None:
    """Remove the locks of a git that was killed, and links: git makes none, and each would stop us later."""
    for parent, folders, files in os.walk(folder.clone):
        for path in (Path(parent, name) for name in (*folders, *files)):
            if path.is_symlink() or (path.suffix == ".lock" and path.is_file()):
                nofollow.remove(path)
        folders[:] = [name for name in folders if name != "hooks" and not re.fullmatch("[0-9a-f]{2}", name)]


def copy_settings(folder: WorkerFolder, checkout: Path, file: Path) -> GitEntries:
    """Write the configuration that git goes by in one of the user's checkouts, less logins. Returns all of it."""
    entries = settings.git_entries(checkout, os.environ)
    text, named = settings.for_sandbox([one for one in entries if not _NOT_COPIED.fullmatch(one[0])], Path.home())
    nofollow.write(file, text + settings.git_file(_UNSIGNED), 0o600)
    confinement.lend(folder, *named)
    return entries


def borrow(folder: WorkerFolder, source: Path, git_dir: Path) -> None:
    """Let a git directory in this folder read the objects of one of the user's, and go by its rules for files."""
    nofollow.write(git_dir / "objects/info/alternates", f"{source / 'objects'}\n")
    for name in ("shallow", "info/exclude", "info/attributes"):
        nofollow.copy((source / name).resolve(), git_dir / name)
    if folder.has_clone:
        if (source / "lfs").is_dir():
            (source / "lfs/objects").mkdir(exist_ok=True)  # So that files which arrive during a run can be seen.
        # No more of that git directory: its configuration may hold a token. Git LFS looks beside the objects.
        confinement.lend(folder, *_with_alternates(source / "objects"), source / "lfs/objects")


def _with_alternates(objects: Path) -> list[Path]:
    stores = [objects]
    for store in stores:
        lines = nofollow.read(store / "info/alternates").splitlines()
        stores += {Path(os.path.normpath(store / line)) for line in lines if line[:1] not in "#"} - {*stores}
    return stores


def _fetch_missing(repo: Repo, entries: GitEntries, commit: str) -> None:
    """A partial clone fetches a file when it is first needed. That may take a login, so it is done out here."""
    promisors = (key.removeprefix("remote.").removesuffix(".promisor") for key, _ in entries if ".promisor" in key)
    if not (remote := next(promisors, dict(entries).get("extensions.partialclone"))):
        return
    listed = repo.git.attempt("rev-list", "--objects", "--no-walk", "--missing=print", commit).out.split("\n")
    if missing := "".join(f"{line[1:]}\n" for line in listed if line.startswith("?")):
        fetch_all = ("-c", "fetch.negotiationAlgorithm=noop", *FETCH, "--filter=blob:none", "--stdin")
        repo.git.attempt(*fetch_all, remote, stdin=missing)


def _fetch_lfs(repo: Repo, entries: GitEntries, start: str) -> None:
    """The same for Git LFS, which asks no server if it has all the files."""
    leaves_pointers = "--skip" in dict(entries).get("filter.lfs.smudge", "--skip") or os.getenv("GIT_LFS_SKIP_SMUDGE")
    if not leaves_pointers and any(repo.common.glob("lfs/objects/??")) and (commit := repo.git.resolve(start)):
        remotes = repo.git.run("remote").split()
        if remote := "origin" if "origin" in remotes else next(iter(remotes), ""):
            repo.git.attempt("lfs", "fetch", remote, commit)
