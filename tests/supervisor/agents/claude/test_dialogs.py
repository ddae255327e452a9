"""What needs a person, with the real Claude Code."""

import json
import threading

import pytest

from tests.supervisor.agents.claude.driving import one_task, press, run, screen, start
from tests.support.claude import bash, finish

QUESTION = {
    "question": "Which database?",
    "header": "Storage",
    "options": [{"label": name, "description": name} for name in ("SQLite", "Postgres")],
    "multiSelect": False,
}


def inherit(project, claude, **rules):
    project.configure(permissions="inherit")
    claude.user_settings(permissions={"defaultMode": "acceptEdits", **rules})


@pytest.mark.trial
def test_the_trust_dialog_waits_for_a_person_and_gets_no_key(sandbox, project, claude):
    claude.prepare_home(trusted=False)
    one_task(project, claude.script("a", finish()))

    run(project, expect=4)

    assert "Trust" in project.wait("T-1", "waiting").reason
    assert "❯ No, exit" in screen(project).replace("1. ", "").replace("2. ", "")
    assert not claude.requests
    assert not json.loads((sandbox.home / ".claude.json").read_text())["projects"][str(project.root)][
        "hasTrustDialogAccepted"
    ]


@pytest.mark.trial
def test_a_permission_dialog_and_a_question_wait_until_they_are_answered_or_dismissed(sandbox, project, claude):
    inherit(project, claude)
    gate = sandbox.path / "gate"
    command = f"sh -c 'touch ran; until test -e {gate}; do sleep 0.1; done'"
    steps = [bash(command), {"tool": "AskUserQuestion", "input": {"questions": [QUESTION]}}, *finish()]
    one_task(project, claude.script("a", steps))
    start(project)

    assert "permission for Bash: sh -c 'touch ran" in project.wait("T-1", "waiting").reason
    assert not (project.worktree("T-1") / "ran").exists()
    press(project, "Enter", once_shown="Do you want to proceed")
    project.wait("T-1", "running")  # while the command is still running, so no hook has said so
    gate.touch()

    project.wait("T-1", "waiting", "Which database?")
    press(project, "Escape", once_shown="Postgres")
    project.wait("T-1", "waiting", "interrupted")
    assert len(claude.requests) == 2

    project.devspace("send", "T-1", "Use SQLite.")
    project.wait("T-1", "landed")


def test_the_queue_neither_widens_nor_narrows_what_the_person_allows(sandbox, project, claude):
    for name in ("allowed", "forbidden", "unlisted"):
        (sandbox.bin / name).write_text(f'#!/bin/sh\ndevspace queue --json > "{sandbox.path}/{name}.ran"\n')
        (sandbox.bin / name).chmod(0o755)
    inherit(project, claude, allow=["Bash(allowed *)", "Bash(forbidden *)"], deny=["Bash(forbidden e2e:*)"])
    project.configure(e2e={"commands": ["allowed e2e", "forbidden e2e", "unlisted e2e"]})
    steps = [bash("allowed e2e cart.spec 2>&1 | tail -5"), bash("forbidden e2e"), bash("unlisted e2e")]
    one_task(project, claude.script("a", steps))

    run(project, expect=4)

    assert "unlisted e2e" in project.wait("T-1", "waiting", "permission").reason
    assert [path.stem for path in sandbox.path.glob("*.ran")] == ["allowed"]
    (queue,) = json.loads((sandbox.path / "allowed.ran").read_text())
    assert "cart.spec" in str(queue["holder"]["command"])
    assert "deny rule" in claude.wait("a", 2).news


def test_unattended_never_prompts_and_edits_only_its_worktree(project, claude):
    claude.user_settings(permissions={"allow": ["Edit", "Write"]})
    stray = {"tool": "Write", "input": {"file_path": str(project.root / "stray.txt"), "content": "x"}}
    steps = [stray, bash("for n in 1 2; do python3 -c 'print(1)' >> a.txt; done"), *finish()]
    one_task(project, claude.script("a", steps))

    run(project)

    assert project.git("show", "sprint/s:a.txt") == "1\n1"
    assert not (project.root / "stray.txt").exists()
    assert "AskUserQuestion" not in claude.requests[0].tools
    assert "waiting" not in [entry.kind for entry in project.overview().recent]


@pytest.mark.trial
def test_esc_during_a_reply_is_noticed(project, claude):
    one_task(project, claude.script("a", [bash("true", wait=threading.Event())]))
    start(project)
    claude.wait("a")

    press(project, "Escape", once_shown="Do the thing")

    project.wait("T-1", "waiting", "interrupted")


@pytest.mark.trial
def test_a_dialog_that_no_hook_reports_is_noticed(project, claude):
    project.configure(permissions="inherit")  # The CLI's own default, auto mode, needs a check that this server lacks.
    one_task(project, claude.script("a", [bash("python3 -c 1")]))
    start(project)

    project.wait("T-1", "waiting", "a dialog is open")

    assert "Auto mode" in screen(project)
