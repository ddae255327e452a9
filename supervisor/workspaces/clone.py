"""The private clone behind a confined workspace, and all that passes between it and the user's repository.

A linked worktree shares the user's objects, refs, configuration and hooks, so whoever can commit in it can change them.
A confined worktree is linked to a bare repository in the workspace's folder instead, which borrows the user's objects
and has copies of the rest. Everything in it is the worker's to write. So git runs there only in the sandbox (see
`Git`), its files are touched only through `nofollow`, and its commits are believed once they have been fetched.
"""

import hashlib
import os
import re
import shlex
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from devspace.supervisor.system import nofollow
from devspace.supervisor.system.folder import FOLDER_VARIABLE, WorkerFolder
from devspace.supervisor.system.git import FETCH, Git, GitError, Result, without_repository
from devspace.supervisor.system.repo import Repo, private_dir
from devspace.supervisor.workspaces.folders import clear_away, stamp
from devspace.supervisor.workspaces.sandbox import confinement, settings
from devspace.supervisor.workspaces.sandbox.settings import GitEntries
from devspace.supervisor.workspaces.trees import is_on

_SHOWN = "shown-refs"
_LFS_ID = re.compile(r"[0-9a-f]{64}")
_STAYS_REGISTERED = ("HEAD", "commondir", "gitdir", "reftable", "refs", "config.worktree", "locked", "info")
# These describe the user's own git folder, or would have git reach for something that is not in the sandbox.
_NOT_COPIED = re.compile(
    r"core\.(repositoryformatversion|bare|worktree|sharedrepository|fsmonitor.*)|extensions\..*|lfs\.storage"
    r"|branch\..*\..*|maintenance\..*|safe\.barerepository"
)
# The keys stay outside, and the gate signs what lands.
_UNSIGNED = [("commit.gpgsign", "false"), ("tag.gpgsign", "false"), ("tag.forcesignannotated", "false")]
# Whatever the user's configuration says. A check of the objects would refuse to save a file with an odd name.
_FROM_A_FOLDER = ("protocol.file.allow=always", "protocol.version=2", "fetch.fsckObjects=false")
_MAY_DOWNLOAD = ("checkout", "checkout-index", "fetch", "merge", "read-tree", "reset")
"""The commands that write files, which Git LFS may have to fetch. The others start sooner with no network."""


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
    argv, inside = wrap_git(folder, [], Path("/"), {**ours, **env}, network=verb in _MAY_DOWNLOAD)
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
        _show_refs(repo, folder, branch)
        if not publish(repo, folder, branch) and (known := repo.git.resolve(ref)):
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
        # One file, where git would write one for each of ten thousand tags.
        refs = _as_listing(_users_refs(repo))
        nofollow.write(folder.path / _SHOWN, refs)
        nofollow.write(clone / "packed-refs", refs)
    if is_new or not Git(clone).attempt("config", "--local", "include.path").ok:
        basics = {
            "core.repositoryformatversion": "1",
            "extensions.objectformat": dict(entries).get("extensions.objectformat", "sha1"),
            "include.path": str(folder.clone_settings),
            "core.bare": "true",
        }
        nofollow.write(clone / "config", settings.git_file([*basics.items()]))
    _fetch_missing(repo, entries, start)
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


def _users_refs(repo: Repo) -> dict[str, str]:
    kinds = ("refs/heads", "refs/remotes", "refs/tags")
    return _from_listing(repo.git.run("for-each-ref", "--format=%(objectname) %(refname)", *kinds))


def _as_listing(refs: dict[str, str]) -> str:
    return "".join(f"{commit} {ref}\n" for ref, commit in refs.items())


def _from_listing(text: str) -> dict[str, str]:
    return {ref: commit for commit, _, ref in (line.partition(" ") for line in text.split("\n") if line)}


def _show_refs(repo: Repo, folder: WorkerFolder, branch: str) -> None:
    """Bring the clone's copies of the user's refs up to date. The worker's own branch goes the other way."""
    shown, refs = _from_listing(nofollow.read(folder.path / _SHOWN)), _users_refs(repo)
    changed = [ref for ref in {*shown, *refs} - {f"refs/heads/{branch}"} if shown.get(ref) != refs.get(ref)]
    # In two steps, since a branch `a` may have given way to `a/b`.
    gone = "".join(f"delete {ref}\n" for ref in changed if ref not in refs)
    moved = "".join(f"update {ref} {refs[ref]}\n" for ref in changed if ref in refs)
    for commands in filter(None, (gone, moved)):
        Git(folder.clone).run("update-ref", "--no-deref", "--stdin", stdin=commands)
    nofollow.write(folder.path / _SHOWN, _as_listing(refs))


def catch_up(folder: WorkerFolder) -> None:
    """Take in the user's latest refs and hooks, if they are in sight. Inside, the supervisor has seen to it."""
    if folder.has_clone and not folder.is_around_us:
        card = folder.card()
        nofollow.copy_folder(Path(card.common, "hooks"), folder.clone / "hooks")
        _show_refs(Repo.of(card), folder, card.branch)


def exchange(repo: Repo, folder: WorkerFolder, branch: str) -> None:
    """Let each side see the other's branches. The worker may be running."""
    try:
        catch_up(folder)
    finally:
        publish(repo, folder, branch)


def stamps(repo: Repo, folder: WorkerFolder, branch: str, target: str) -> list[str]:
    """Change when the worker's branch may have moved in the clone, or the target outside. Runs no git."""
    sides = ((folder.clone, branch), (repo.common, target))
    files = ("refs/heads/{}", "packed-refs", "reftable/tables.list")
    return [stamp(f"{git_dir}/{file.format(name)}") for git_dir, name in sides for file in files]


def publish(repo: Repo, folder: WorkerFolder, branch: str, commit: str | None = None) -> str | None:
    """Move the branch in the user's repository to `commit`, or to where it is in the clone, and return that."""
    if not folder.has_clone or folder.is_around_us:
        return None
    ref, git = f"refs/heads/{branch}", Git(folder.clone)
    if (commit := commit or git.resolve(ref)) and commit != repo.git.resolve(ref):
        collect(git, commit, repo.git)
        repo.git.run("update-ref", "-m", "devspace: follow the worker", ref, commit)
    return commit


def collect(source: Git, commit: str, into: Git) -> None:
    """Make a workspace's commit readable in the user's repository, with the files that it has in Git LFS."""
    if folder := WorkerFolder.with_clone_around(source.path):
        fetch_commit(Git(folder.clone), commit, into)
        collect_lfs(folder.clone, into)


def fetch_commit(source: Git, commit: str, into: Git) -> None:
    # What a worker's git has printed could be an option, or a ref to overwrite.
    if not re.fullmatch("[0-9a-f]{40,64}", commit):
        raise GitError(f"git names no commit in {source.path}.")
    if not (fetched := fetch(source, commit, into)).ok:
        raise GitError(f"git cannot fetch {commit[:12]} from {source.path}: {fetched.err}")


def fetch(source: Git, refspec: str, into: Git) -> Result:
    """From any repository on this machine. The half of git that reads it runs in its sandbox, if it has one."""
    variables = {**source.variables, "GIT_PROTOCOL": "version=2"}
    start = (
        source.launcher(variables, "upload-pack") if source.confined_to else ["env", *map("=".join, variables.items())]
    )
    options = (word for setting in _FROM_A_FOLDER for word in ("-c", setting))
    serve = shlex.join([*start, "git", "upload-pack"])
    return into.attempt(*options, *FETCH, f"--upload-pack={serve}", "--", str(source.path), refspec)


def collect_lfs(git_dir: Path, into: Git) -> None:
    """Each is named by its hash, so one that was tampered with is left behind."""
    files = [path for path in git_dir.glob("lfs/objects/??/??/*") if _LFS_ID.fullmatch(path.name)]
    if not files:
        return
    common = Path(into.run("rev-parse", "--path-format=absolute", "--git-common-dir"))
    storage = common / (into.attempt("config", "--type=path", "lfs.storage").out or "lfs")
    for file in files:
        if (target := storage / "objects" / file.name[:2] / file.name[2:4] / file.name).exists():
            continue
        with tempfile.TemporaryDirectory(dir=private_dir(storage / "tmp")) as scratch:
            if nofollow.copy(file, draft := Path(scratch, file.name)):
                with draft.open("rb") as content:
                    if hashlib.file_digest(content, "sha256").hexdigest() == file.name:
                        nofollow.move(draft, target)
