"""The command line and environment of a session."""

import os
import re
import shutil
import time
from pathlib import Path

from devspace.supervisor.agents.adapter import Headless, Launch, Session
from devspace.supervisor.agents.cli import asking_for, take_option
from devspace.supervisor.agents.gemini import chats, telemetry
from devspace.supervisor.agents.gemini.home import (
    HOME_VARIABLE,
    TRUST_VARIABLE,
    access,
    link_to_user,
    pass_on_trust,
    session_dir,
)
from devspace.supervisor.agents.gemini.settings import write_settings
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.folder import WorkerFolder
from devspace.supervisor.system.repo import private_dir

_LONGEST_PROMPT = 120_000
"""Bytes. Linux refuses an argument of 128 kB."""
_REFERENCE = re.compile(r"""(?<!\\)@(?="([^"\n]*)"|([^\s,;!?()\[\]{}"'`:#]+))""")
# A Gemini session that started devspace sets these for its commands.
_REMOVED = ("GEMINI_CLI_IN_SHELL", "GEMINI_CLI_NESTED_SESSION", "GEMINI_CLI_IDE_WORKSPACE_PATH", TRUST_VARIABLE)


def in_pane(command: tuple[str, ...], session: Session, prompt: str) -> Launch:
    log = chats.resumable_log(session)
    lost = chats.lost_prompt(session, log)
    if len((lost + prompt).encode(errors="replace")) > _LONGEST_PROMPT:
        lost = f"You missed a message. It is near the end of {WorkerFolder(session.folder).prompt}."
    if lost and lost != prompt:
        prompt = f"{lost}\n\n{prompt}"
    trusted = _prepare(command, session, read_only=False, resumed_log=log)
    argv = _with_options(command, session, read_only=False, resume=bool(log))
    session.memory |= {"awaits_typing": not trusted, "conversation": session.conversation if log else ""}
    if trusted:
        argv.append(f"--prompt-interactive={_as_text(prompt, session.cwd)}")
        return Launch(argv, _environment(session), access=access(session))
    # Given now, the prompt would run behind the trust dialog, with no hooks. Once trusted, Gemini has to relaunch,
    # and under these variables it would take itself for headless.
    dialog = dict.fromkeys(("GEMINI_CLI_NO_RELAUNCH", "CI", "GITHUB_ACTIONS"), "")
    return Launch(argv, _environment(session) | dialog, typed=_as_text(prompt, session.cwd), access=access(session))


def without_terminal(command: tuple[str, ...], session: Session, prompt: str, options: Headless) -> Launch:
    attachments = _copy_images(session, options.images)
    if not _prepare(command, session, options.read_only, attachments=attachments[0].parent if attachments else None):
        raise DevspaceError(
            f"Gemini does not trust {session.checkout}.", f"Run `{command[0]}` there once, and trust the folder."
        )
    # A conversation that this session never held is the caller's to name, and the CLI's to refuse.
    foreign = session.conversation != session.memory.get("conversation")
    resume = bool(session.conversation) and (foreign or bool(chats.resumable_log(session)))
    prompt = _as_text(prompt, session.cwd)
    if attachments:
        prompt += "\n\nThese images are attached. Read each with read_file first:\n" + "\n".join(map(str, attachments))
    session.memory["wants_json"] = options.schema is not None
    argv = [*_with_options(command, session, options.read_only, resume), "--output-format=stream-json"]
    return Launch(argv, _environment(session), stdin=asking_for(options.schema, prompt), access=access(session))


def _prepare(
    command: tuple[str, ...],
    session: Session,
    read_only: bool,
    resumed_log: Path | None = None,
    attachments: Path | None = None,
) -> bool:
    """Make the session's home. Returns whether Gemini trusts the session's folder."""
    link_to_user(session)
    write_settings(session, read_only, resumed_log, attachments)
    session.memory |= {"launched": time.time(), "reply": None, "subagents": 0, "no_reply_at": None}
    return pass_on_trust(command, session)


def _with_options(command: tuple[str, ...], session: Session, read_only: bool, resume: bool) -> list[str]:
    """Gemini refuses an option that is given twice, so the session's replaces the one in the user's command."""
    # An empty list would allow every server, those of extensions and the repository too.
    servers = [] if read_only else session.config.mcp
    options = [f"--allowed-mcp-server-names={name}" for name in servers or ["devspace-has-none"]]
    if read_only or session.config.permissions == "unattended":
        command, _ = take_option(command, "--approval-mode")
        command, _ = take_option(command, "-y|--yolo", has_value=False)
        options.append(f"--approval-mode={'default' if read_only else 'yolo'}")
    if session.model:
        command, _ = take_option(command, "-m|--model")
        options.append(f"--model={session.model}")
    if resume:
        options.append(f"--resume={session.conversation}")
    return [*command, *options]


def _environment(session: Session) -> dict[str, str]:
    # Without the relaunch there is one process instead of two, and a third less memory.
    own = {HOME_VARIABLE: str(session_dir(session).parent), "GEMINI_CLI_NO_RELAUNCH": "true"}
    return dict.fromkeys(_REMOVED, "") | own | telemetry.VARIABLES


def _as_text(prompt: str, cwd: Path) -> str:
    """Gemini attaches the file that follows an @, and acts on a leading / or !. The model sees the backslash."""

    def escaped(found: re.Match[str]) -> str:
        path = (found[1] or found[2] or "").replace("\\", "")
        names_file = path.startswith(("/", "~")) or any(
            os.path.lexists(cwd / name) for name in (path, path.rstrip("."))
        )
        return "\\@" if names_file else "@"

    prompt = _REFERENCE.sub(escaped, prompt)
    return f"Message: {prompt}" if prompt.lstrip().startswith(("/", "!")) else prompt


def _copy_images(session: Session, images: tuple[Path, ...]) -> list[Path]:
    """Gemini reads only inside its workspace, which should not grow to all that lies beside an image."""
    folder = session.folder / "gemini-images"
    copies = [folder / f"{number}{image.suffix}" for number, image in enumerate(images, 1)]
    for image, copy in zip(images, copies, strict=True):
        copy.unlink(missing_ok=True)  # It may be a link by now.
        shutil.copyfile(image, private_dir(folder) / copy.name)
    return copies
