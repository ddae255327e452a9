"""The command line, environment and settings file of a session. All files go to the session's own folder."""

import base64
import json
import mimetypes
import re
import shlex
from pathlib import Path

from devspace.supervisor.agents.adapter import QUEUE_TIMEOUT, Headless, Launch, Session
from devspace.supervisor.agents.claude import sandbox
from devspace.supervisor.agents.claude.home import HOME_VARIABLE, has_conversation, private_home, transcript_pattern
from devspace.supervisor.agents.claude.hooks import hook_settings
from devspace.supervisor.agents.claude.permissions import permission_settings
from devspace.supervisor.agents.claude.transcript import name_conversation, status_file
from devspace.supervisor.agents.logs import Json
from devspace.supervisor.system.repo import private_dir

_REMOVED = (
    # A session that started devspace sets these for its commands. With them a worker would act as its child.
    "AI_AGENT",
    "CLAUDECODE",
    "CLAUDE_CODE_CHILD_NOTES_DIR",
    "CLAUDE_CODE_CHILD_SESSION",
    "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_EXECPATH",
    "CLAUDE_CODE_MESSAGING_SOCKET",
    "CLAUDE_CODE_MESSAGING_TOKEN",
    "CLAUDE_CODE_PERSONS_COREDUMP_FILTER",
    "CLAUDE_CODE_SESSION_ATTENDED",
    "CLAUDE_CODE_SESSION_ID",
    "CLAUDE_CODE_SESSION_KIND",
    "CLAUDE_CODE_SSE_PORT",
    "CLAUDE_CODE_STARTER_READS_FOLDER_SETTINGS",
    "CLAUDE_CODE_TASK_LIST_ID",
    "CLAUDE_EFFORT",
    "CLAUDE_ENV_FILE",
    "CLAUDE_JOB_DIR",
    "CLAUDE_PID",
    "CLAUDE_PROJECT_DIR",
)
# These turn off hooks or the transcript, and so the caps, or wait out a limit where nobody sees it.
_UNWATCHED = (
    "CLAUDE_CODE_RETRY_WATCHDOG",
    "CLAUDE_CODE_SAFE_MODE",
    "CLAUDE_CODE_SIMPLE",
    "CLAUDE_CODE_SKIP_PROMPT_HISTORY",
)
_SETTINGS_ENVIRONMENT = {
    # Here too, since `env` in the person's or the project's settings would put them back.
    **dict.fromkeys(_UNWATCHED, "0"),
    "BASH_MAX_TIMEOUT_MS": str(QUEUE_TIMEOUT * 1000),
    # Requests made for a person who is watching.
    "CLAUDE_CODE_ENABLE_AWAY_SUMMARY": "0",
    "CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION": "0",
}
_READ_ONLY_TOOLS = "Read,Grep,Glob"
_OUTSIDE_MENTION = re.compile(r"""(?<![\w\\])@(?="?[~/]|[^\s@]*\.\./|"[^"\n@]*\.\./)""")


def home_environment(home: Path | None) -> dict[str, str]:
    return dict.fromkeys(_REMOVED + _UNWATCHED, "") | ({HOME_VARIABLE: str(home)} if home else {})


def in_pane(command: tuple[str, ...], session: Session, prompt: str) -> Launch:
    # Nothing reports the CLI's own back-off, so it gets two tries at a passing error and then hands over.
    settings = _settings(session, interactive=True, retries=2)
    status = shlex.quote(str(status_file(session)))
    settings["statusLine"] = {"type": "command", "command": f"cat >{status}.new && mv {status}.new {status}"}
    status_file(session).unlink(missing_ok=True)
    argv = [*command, *_options(session, settings, _can_resume(session))]
    return sandbox.adapted(Launch([*argv, "--", _as_plain_text(prompt)], home_environment(session.home)), session)


def without_terminal(command: tuple[str, ...], session: Session, prompt: str, options: Headless) -> Launch:
    settings = _settings(session, interactive=False, retries=4)
    session.memory["headless"] = True
    # A conversation that this session never held is the caller's to name, and the CLI's to refuse.
    foreign = session.conversation not in session.memory.get("transcripts", {})
    resume = bool(session.conversation) and (_can_resume(session) or foreign)
    argv = [*command, "--print", "--verbose", "--output-format=stream-json"]
    argv += _options(session, settings, resume, options.read_only)
    if options.quotes_work:
        prompt = _as_plain_text(prompt)
    if options.schema is not None:
        argv.append(f"--json-schema={json.dumps(options.schema)}")
    if options.images:
        argv.append("--input-format=stream-json")
        content = [*map(_image, options.images), {"type": "text", "text": prompt}]
        prompt = json.dumps({"type": "user", "message": {"role": "user", "content": content}}) + "\n"
    return sandbox.adapted(Launch(argv, home_environment(session.home), stdin=prompt), session)


def _as_plain_text(prompt: str) -> str:
    """The CLI runs a leading /word, and attaches any @path with no permission asked: a check's output may hold one."""
    prompt = _OUTSIDE_MENTION.sub(r"\\@", prompt)
    return f"Message: {prompt}" if prompt.lstrip().startswith("/") else prompt


def _can_resume(session: Session) -> bool:
    if not session.conversation:
        return False
    home = private_home(session)
    home.bring_conversation(transcript_pattern(session.conversation))
    return has_conversation(home.logs, session.conversation)


def _settings(session: Session, interactive: bool, retries: int) -> Json:
    return {
        # Said outright, since the person's own settings could otherwise silence the hooks.
        "disableAllHooks": False,
        "hooks": hook_settings(session, interactive),
        "permissions": permission_settings(session, interactive),
        "sandbox": sandbox.own_sandbox(session),
        "env": _SETTINGS_ENVIRONMENT | {"CLAUDE_CODE_MAX_RETRIES": str(retries)},
        # Found as a CLAUDE.md, the instructions would hide the repository's AGENTS.md, and each @word would import.
        "claudeMdExcludes": [str(session.instructions)] if session.instructions else [],
    }


def _options(session: Session, settings: Json, resume: bool, read_only: bool = False) -> list[str]:
    removed = ["EnterWorktree", "ExitWorktree"]
    # A named session makes no request for a title.
    options = [f"--name={session.name}", "--strict-mcp-config"]
    if read_only:
        options += [f"--tools={_READ_ONLY_TOOLS}", "--permission-mode=dontAsk"]
    else:
        if session.config.mcp:
            options.append(f"--mcp-config={_write(session, 'claude-mcp.json', _mcp_config(session))}")
        if session.config.permissions == "unattended":
            # Unlike bypassPermissions, this works as root and still honours the limit on where files are edited.
            options.append("--permission-mode=dontAsk")
            removed += ["AskUserQuestion", "EnterPlanMode"]
    options.append(f"--disallowedTools={','.join(removed)}")
    options.append(f"--settings={_write(session, 'claude-settings.json', json.dumps(settings, indent=1))}")
    if session.model:
        options.append(f"--model={session.model}")
    if resume:
        options.append(f"--resume={session.conversation}")
    else:
        options.append(f"--session-id={name_conversation(session)}")
    return options + _instruction_options(session, resume)


def _instruction_options(session: Session, resume: bool) -> list[str]:
    """These reach the main agent. Subagents get the instructions from the SubagentStart hook."""
    if not session.instructions:
        return []
    text, first = session.instructions.read_bytes(), session.folder / "claude-first-instructions"
    options = [f"--append-system-prompt-file={session.instructions}"]
    if not resume:
        first.write_bytes(text)
    elif not first.exists() or first.read_bytes() != text:
        # A conversation otherwise keeps the system prompt that it began with, which is kinder to the cache.
        options.append("--system-prompt-snapshot=off")
    return options


def _mcp_config(session: Session) -> str:
    servers = {
        name: {"type": "http", "url": server.url}
        if server.url
        else {"command": server.command[0], "args": server.command[1:]}
        for name, server in session.config.mcp.items()
    }
    return json.dumps({"mcpServers": servers})


def _image(path: Path) -> Json:
    kind = mimetypes.guess_type(path)[0] or "image/png"
    data = base64.b64encode(path.read_bytes()).decode()
    return {"type": "image", "source": {"type": "base64", "media_type": kind, "data": data}}


def _write(session: Session, name: str, text: str) -> Path:
    path = private_dir(session.folder) / name
    path.touch(mode=0o600)
    path.write_text(text, encoding="utf-8")
    return path
