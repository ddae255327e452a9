from dataclasses import replace

import pytest

from devspace.supervisor.agents.adapter import Session
from devspace.supervisor.agents.registry import adapter_for
from devspace.supervisor.config.schema import Config
from devspace.supervisor.runs.agent import Agent
from devspace.supervisor.system.folder import Assignment, WorkerFolder

PATCH = "*** Begin Patch\n{}\n+x\n*** End Patch"
CALLS = [
    ("claude", "PreToolUse", "Write", lambda path: {"file_path": path}),
    ("claude", "PreToolUse", "NotebookEdit", lambda path: {"notebook_path": path}),
    ("gemini", "BeforeTool", "replace", lambda path: {"file_path": path}),
    ("opencode", "before tool", "write", lambda path: {"filePath": path}),
    ("opencode", "before tool", "apply_patch", lambda path: {"patchText": PATCH.format(f"*** Add File: {path}")}),
    ("codex", "PreToolUse", "apply_patch", lambda path: {"command": PATCH.format(f"*** Add File: {path}")}),
    (
        "codex",
        "PreToolUse",
        "apply_patch",
        lambda to: {"command": PATCH.format(f"*** Update File: a\n*** Move to: {to}")},
    ),
]


@pytest.mark.parametrize(("cli", "event", "tool", "arguments"), CALLS)
def test_an_edit_tool_stays_out_of_other_checkouts(project, cli, event, tool, arguments):
    repo, linked = project.repo, project.sandbox.path / "linked"
    project.git("worktree", "add", "-q", "--detach", str(linked))
    folder = WorkerFolder(repo.data_dir / "workers/s/T-1")
    project.git("worktree", "add", "-q", "--detach", str(folder.worktree))
    folder.write_assignment(Assignment("s/T-1", 1, str(repo.root), str(repo.common), "b", "sprint/s", [], ""))
    (folder.worktree / "link").symlink_to(repo.root)
    session = Session("s/T-1", folder.path, folder.worktree, repo.root, repo.common, None, (), Config(), {})
    agent = Agent(adapter_for(cli, Config()), session)

    def is_refused(path, by=agent):
        payload = {"hook_event_name": event, "tool_name": tool, "tool_input": arguments(str(path))}
        if cli == "opencode":
            payload = {"event": event, "tool": tool, "input": arguments(str(path))}
        return bool(by._screen(by.adapter.read_hook(session, payload)).deny)

    others = [repo.root / "new/a", repo.common / "config", linked / "a", "../../T-2/worktree/a", "link/a"]
    assert all(map(is_refused, others))
    assert not any(map(is_refused, ["new/a", folder.worktree / "a", project.sandbox.path / "scratch"]))
    assert not is_refused(repo.root / "a", by=replace(agent, guarded=False))
