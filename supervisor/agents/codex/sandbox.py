"""The user's sandbox, with what devspace needs added. Codex has two ways to state one: a mode, or a profile."""

from devspace.supervisor.agents.adapter import Session
from devspace.supervisor.agents.logs import Json, as_object, as_text
from devspace.supervisor.queue.folder import Folder
from devspace.supervisor.system.git import Git

_UNSANDBOXED = ("danger-full-access", ":danger-full-access")


def sandbox_settings(session: Session, own: Json, read_only: bool) -> Json:
    profile, unattended = as_text(own.get("default_permissions")), session.config.permissions == "unattended"
    if read_only:
        # A profile of the user's own may forbid reading some files, which must still hold.
        if profile and not profile.startswith(":"):
            return _extend(profile, {"filesystem": {":workspace_roots": {".": "read"}}})
        return {"sandbox_mode": "read-only"}
    settings: Json = {"approval_policy": "never"} if unattended else {}
    if (profile or own.get("sandbox_mode")) in _UNSANDBOXED:
        return settings
    folders = _needed_folders(session)
    # With nobody to ask, the sandbox stays, and must allow the work its files, its packages and its port.
    if profile:
        base = ":workspace" if unattended and profile == ":read-only" else profile
        network = {"network": {"enabled": True}} if unattended and profile.startswith(":") else {}
        return settings | _extend(base, {"filesystem": dict.fromkeys(folders, "write"), **network})
    if unattended:
        settings |= {"sandbox_mode": "workspace-write", "sandbox_workspace_write.network_access": True}
    roots = as_object(own.get("sandbox_workspace_write")).get("writable_roots", [])
    return settings | {"sandbox_workspace_write.writable_roots": [*roots, *folders]}


def _extend(profile: str, additions: Json) -> Json:
    return {"default_permissions": "devspace", "permissions.devspace": {"extends": profile, **additions}}


def _needed_folders(session: Session) -> list[str]:
    locks = Folder(create=True)  # The sandbox passes over a folder that does not exist yet.
    locks.close()
    folders = [str(locks.path)]
    # A job in the user's own checkout gets no more of their repository than Codex would give it.
    if session.cwd.is_relative_to(session.folder):
        # Codex protects a worktree's own git directory unless it is named too.
        folders += [str(session.common), Git(session.cwd).run("rev-parse", "--absolute-git-dir")]
    return folders
