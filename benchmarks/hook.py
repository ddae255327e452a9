"""What one hook call costs, beside a bare start of the same Python.

A real supervisor runs a real Claude Code worker, whose model (a scripted server) never answers. The worker's own hook
command is then called as the CLI calls it, through a shell, with a PreToolUse payload for a shell command. Each call
therefore includes the supervisor's work: reading the transcripts, checking the caps, screening the command and saving.
Medians of 200, taken in turn with `python -c pass`.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from tests.supervisor.agents.claude.driving import one_task, start
from tests.support.claude import bash, scripted_claude
from tests.support.sandbox import Sandbox

TARGET = 4


def timed(argv, environment, payload=b""):
    began = time.perf_counter()
    done = subprocess.run(argv, env=environment, input=payload, capture_output=True, check=True)
    return time.perf_counter() - began, done.stdout


def measure(sandbox):
    project = sandbox.project()
    with scripted_claude(sandbox, project) as claude:
        project.configure(permissions="unattended", sandbox={"mode": "off"})  # Else its socket is out of reach.
        one_task(project, claude.script("a", [bash("true"), bash("true", wait=threading.Event())]))
        start(project)
        claude.wait("a", 1)
        settings = json.loads(Path(project.task("T-1").worker.folder, "claude-settings.json").read_text())
        hook = ["/bin/sh", "-c", settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"]]

        def call(command):
            payload = {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": command}}
            return timed(hook, sandbox.env, json.dumps(payload).encode())

        assert b"deny" in call("git stash")[1], "the supervisor is not answering"
        bare = [sys.executable, "-c", "pass"]
        samples = [(call("git status && npm test | tail")[0], timed(bare, sandbox.env)[0]) for _ in range(200)]
    return [statistics.median(times) * 1000 for times in zip(*samples, strict=True)]


def main():
    with tempfile.TemporaryDirectory() as scratch:
        sandbox = Sandbox(scratch)
        try:
            hook, bare = measure(sandbox)
        finally:
            sandbox.close()
    print(f"A hook call: {hook:.1f} ms against {bare:.1f} ms, ratio {hook / bare:.2f} (target: at most {TARGET})")
    return 0 if hook / bare <= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
