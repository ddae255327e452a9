"""Runs without a terminal, and the set-up checks, with the real Claude Code."""

import base64
import json
import threading

from devspace.supervisor.agents.registry import adapter_for
from devspace.supervisor.config.loading import load_config
from devspace.supervisor.runs.job import Job, run_job
from tests.support.claude import bash, say

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="


def job(project, prompt, **options):
    return run_job(project.repo, load_config(project.root), Job(prompt, **options), lambda _: None, threading.Event())


def test_a_read_only_run_sees_an_image_answers_in_a_schema_and_can_be_resumed(sandbox, project, claude):
    image = sandbox.path / "shot.png"
    image.write_bytes(base64.b64decode(PIXEL))
    schema = {"type": "object", "properties": {"colour": {"type": "string"}}, "required": ["colour"]}
    steps = [bash(f"touch {sandbox.path}/ran"), {"tool": "StructuredOutput", "input": {"colour": "red"}}]

    first = job(project, claude.script("a", steps), read_only=True, schema=schema, images=(image,), thread="t")
    second = job(project, claude.script("b", [say("Still red.")]), read_only=True, thread="t")

    assert first.answer == {"colour": "red"}
    assert set(claude.requests[0].tools) - {"DeferredToolPlaceholder"} == {"Read", "Grep", "Glob", "StructuredOutput"}
    assert "image/png" in claude.requests[0].text
    assert not (sandbox.path / "ran").exists()
    assert (second.text, second.conversation) == ("Still red.", first.conversation)
    total = project.json("spend")["total"]
    assert {kind: total[kind] for kind in claude.served()} == claude.served()


def test_each_set_up_problem_is_found_with_its_fix(sandbox, project, claude):
    adapter = adapter_for("claude", load_config(project.root))

    def troubles(home=None, checkout=project.root, **variables):
        found = adapter.diagnose(checkout, sandbox.env | variables, home)
        return "\n".join(f"{finding.text}. {finding.fix}" for finding in found if finding.fix)

    assert troubles() == ""
    project.git("worktree", "add", "-q", str(sandbox.path / "linked"))
    assert troubles(checkout=sandbox.path / "linked") == ""
    assert "npm install" in troubles(PATH="/nowhere")
    assert "claude auth login" in troubles(ANTHROPIC_API_KEY="")
    assert "whether to use ANTHROPIC_API_KEY" in troubles(ANTHROPIC_API_KEY="another-key")
    fresh = troubles(home=sandbox.path / "second", ANTHROPIC_API_KEY="")
    assert all(words in fresh for words in ("devspace login claude", "first-run", "CLAUDE_CONFIG_DIR="))
    claude.prepare_home(trusted=False)
    assert f"once in {project.root} and choose Yes" in troubles()

    (sandbox.bin / "claude").unlink()
    (sandbox.bin / "claude").write_text(f"#!/bin/sh\necho '{json.dumps({'version': '9.9.9'})}'\n")
    (sandbox.bin / "claude").chmod(0o755)
    assert "9.9.9 is untested" in troubles()
