"""Nothing slow in a hook happens on the store's thread."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from devspace.supervisor.agents.claude.adapter import ClaudeAdapter
from devspace.supervisor.agents.hook import exchange
from devspace.supervisor.core.status import Running
from devspace.supervisor.core.worker import Conversation, Phase, Run
from devspace.supervisor.runs import agent
from devspace.supervisor.spend import prices
from devspace.supervisor.spend.totals import task_totals
from devspace.supervisor.system.folder import Assignment
from tests.support.in_process import InProcess
from tests.support.tasks import put, worker_at

pytestmark = pytest.mark.quick


def at_work(supervisor, name):
    """A worker whose transcript has one response. Returns the call of its hook before a forbidden command."""
    project, task = supervisor.project, supervisor.store.find(name)
    task.worker = worker = worker_at(project.sandbox.path / name, f"devspace/s/{name}")
    worker.conversation, worker.run = Conversation("claude", "claude"), Run(1, Phase.LIVE)
    project.git("worktree", "add", "-qb", worker.branch, worker.files.worktree)
    common = str(project.repo.common)
    worker.files.write_assignment(
        Assignment(task.key, task.serial, str(project.root), common, worker.branch, "sprint/s", [], "")
    )
    put(supervisor.store, task, Running())
    transcript = worker.files.path / "transcript.jsonl"
    message = {"id": name, "model": "claude-opus-5-6", "usage": {"input_tokens": 10, "output_tokens": 5}}
    transcript.write_text(json.dumps({"type": "assistant", "sessionId": name, "message": message}) + "\n")
    payload = {
        "hook_event_name": "PreToolUse",
        "session_id": name,
        "transcript_path": str(transcript),
        "tool_name": "Bash",
        "tool_input": {"command": "git branch -D main"},
    }
    return lambda: exchange(str(project.repo.socket), f"hook {task.serial} 1 call\n{json.dumps(payload)}".encode())


@pytest.mark.parametrize(("owner", "slow"), [(ClaudeAdapter, "follow"), (agent, "refusal"), (prices, "_listed")])
def test_while_one_workers_hook_is_slow_anothers_is_answered(project, monkeypatch, owner, slow):
    original, entered, let_go = getattr(owner, slow), threading.Event(), threading.Event()

    def slow_the_first_time(*args):
        if not entered.is_set():
            entered.set()
            assert threading.current_thread() is not threading.main_thread()
            let_go.wait()
        return original(*args)

    with InProcess(project, "- [ ] [T-1] One\n- [ ] [T-2] Two\n") as supervisor, ThreadPoolExecutor() as pool:
        hooks = [at_work(supervisor, name) for name in ("T-1", "T-2")]
        monkeypatch.setattr(owner, slow, slow_the_first_time)
        try:
            first = pool.submit(hooks[0])
            supervisor.until(entered.is_set, rounds=False)
            second = pool.submit(hooks[1])
            supervisor.until(second.done, rounds=False)
            assert not first.done()
        finally:
            let_go.set()
        supervisor.until(first.done, rounds=False)
        assert b"deny" in first.result() and b"deny" in second.result()
        assert [task_totals(supervisor.store.db, serial).output for serial in (1, 2)] == [5, 5]
