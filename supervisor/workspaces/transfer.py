"""What passes between a private clone and the user's repository. For a linked worktree there is nothing to do.

The user's refs go in as copies. A worker's commits come out by a fetch, which checks that they are whole.
"""

import hashlib
import re
import shlex
import tempfile
from pathlib import Path

from devspace.supervisor.system import nofollow
from devspace.supervisor.system.folder import WorkerFolder
from devspace.supervisor.system.git import FETCH, Git, GitError, Result
from devspace.supervisor.system.repo import Repo, private_dir
from devspace.supervisor.workspaces.folders import stamp

_SHOWN = "shown-refs"
"""In the workspace's folder: the user's refs as the clone was last told of them."""
_LFS_ID = re.compile(r"[0-9a-f]{64}")
# Whatever the user's configuration says. A check of the objects would refuse to save a file with an odd name.
_FROM_A_FOLDER = ("protocol.file.allow=always", "protocol.version=2", "fetch.fsckObjects=false")


def _users_refs(repo: Repo) -> dict[str, str]:
    kinds = ("refs/heads", "refs/remotes", "refs/tags")
    return _from_listing(repo.git.run("for-each-ref", "--format=%(objectname) %(refname)", *kinds))


def _as_listing(refs: dict[str, str]) -> str:
    return "".join(f"{commit} {ref}\n" for ref, commit in refs.items())


def _from_listing(text: str) -> dict[str, str]:
    return {ref: commit for commit, _, ref in (line.partition(" ") for line in text.split("\n") if line)}


def seed_refs(repo: Repo, folder: WorkerFolder) -> None:
    """Give a new clone the user's refs: in one file, where git would write one for each of ten thousand tags."""
    refs = _as_listing(_users_refs(repo))
    for file in (folder.path / _SHOWN, folder.clone / "packed-refs"):
        nofollow.write(file, refs)


def show_refs(repo: Repo, folder: WorkerFolder, branch: str) -> None:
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
        assignment = folder.assignment()
        nofollow.copy_folder(Path(assignment.common, "hooks"), folder.clone / "hooks")
        show_refs(Repo.of(assignment), folder, assignment.branch)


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
    known = repo.git.resolve(ref)
    # Usually it has not moved, which its file shows without the start of a sandbox.
    if known and known == (commit or _as_written(folder, ref)):
        return known
    if (commit := commit or git.resolve(ref)) and commit != known:
        collect(git, commit, repo.git)
        repo.git.run("update-ref", "-m", "devspace: follow the worker", ref, commit)
    return commit


def _as_written(folder: WorkerFolder, ref: str) -> str | None:
    loose = nofollow.read(folder.clone / ref).strip()
    return loose or _from_listing(nofollow.read(folder.clone / "packed-refs")).get(ref)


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
