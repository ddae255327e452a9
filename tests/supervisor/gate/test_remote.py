import http.server
import threading

import pytest

from devspace.supervisor.core.status import Cause, State
from devspace.supervisor.gate import remote
from tests.supervisor.gate.rig import add_remote, landed_keys, script


@pytest.fixture
def bare(project):
    return add_remote(project)


def rival(sandbox, bare, times):
    """A check during which, for its first runs, someone else pushes to main."""
    count = sandbox.path / "rival-pushes"
    push = f"""
        echo >> {count}; test $(wc -l < {count}) -le {times} || exit 0
        export GIT_DIR={bare} GIT_INDEX_FILE={count}.index; git read-tree main
        git update-index --add --cacheinfo 100644,$(git hash-object -w --stdin < {count}),rival
        git update-ref refs/heads/main $(git commit-tree -m Rival -p main $(git write-tree))
    """
    return str(script(sandbox.path / "rival", push))


def test_nothing_is_pushed_unless_a_remote_is_configured(gate, project, bare):
    before = project.git("ls-remote", "origin")
    rig = gate(target="main")
    rig.submit("T-1", {"a": ""})
    rig.settle()
    assert "a" in rig.files() and project.git("ls-remote", "origin") == before


def test_a_task_with_no_change_pushes_no_commit_of_yours_unchecked(gate, project, bare):
    rig = gate(remote="origin", target="main")
    before = project.git("rev-parse", "main", cwd=bare)
    project.commit({"bad": ""})
    task = rig.submit("T-1", {}, category="research")
    rig.settle()
    assert "already red" in task.reason and project.git("rev-parse", "main", cwd=bare) == before


def test_a_rejected_push_is_merged_and_checked_again(gate, project, sandbox, bare):
    rig = gate(check=rival(sandbox, bare, 2), remote="origin", target="main")
    task = rig.submit("T-1", {"a": ""})
    rig.settle()
    assert task.landed_as == project.git("rev-parse", "main", cwd=bare) == rig.tip() == rig.checks()[-1][0]
    assert project.git("log", "--first-parent", "--format=%s", "-3").split("\n") == ["T-1: Do T-1", "Rival", "Rival"]
    assert project.git("status", "--porcelain", "-uno") == ""


def test_retries_are_bounded(gate, sandbox, bare):
    rig = gate(check=rival(sandbox, bare, 99), remote="origin", target="main")
    task = rig.submit("T-1", {"a": ""})
    rig.until(lambda: task.state is State.WAITING)
    assert "moved 5 times" in task.reason and len(rig.checks()) == 5 and task.attempts == 0


def test_local_and_remote_commits_are_both_kept(gate, project, bare):
    rig = gate(remote="origin", target="main")
    project.git("push", "-q", "origin", f"{rig.commit({'theirs': ''})}:main")
    project.commit({"mine": ""})
    rig.submit("T-1", {"a": ""})
    rig.settle()
    assert {"theirs", "mine", "a"} <= rig.files() and project.git("rev-parse", "main", cwd=bare) == rig.tip()
    assert [commit for commit, _ in rig.checks()] == [project.git("rev-parse", "main^"), rig.tip()]


def test_a_protected_branch_is_shown_and_not_checked_over_and_over(gate, project, bare):
    hook = script(bare / "hooks/pre-receive", "echo 'GH006: Protected branch update failed' >&2; exit 1")
    rig = gate(remote="origin")
    task = rig.submit("T-1", {"a": ""})
    rig.settle()
    assert (task.cause, task.attempts, rig.stops()) == (Cause.GATE, 0, []) and "Protected branch" in task.reason
    hook.unlink()
    rig.until(lambda: task.state is State.LANDED)
    assert landed_keys(project, "sprint/s", bare) == ["s/T-1"] and len(rig.checks()) == 1


def test_the_users_pre_push_hook_can_refuse_a_landing(gate, project, bare):
    project.git("config", "core.hooksPath", "my-hooks")
    script(project.root / "my-hooks/pre-push", "echo 'lint says no' >&2; exit 1")
    rig = gate(check=None, remote="origin")
    task = rig.submit("T-1", {"a": ""})
    rig.settle()
    assert task.cause is Cause.GATE and "lint says no" in task.reason
    assert project.git("ls-remote", "origin", "sprint/s") == ""


def test_an_unreachable_remote_is_shown_until_it_is_back(gate, bare):
    rig = gate(remote="origin")
    away = bare.rename(bare.with_name("away"))
    task = rig.submit("T-1", {"a": ""})
    rig.settle()
    assert task.cause is Cause.GATE and "origin is unreachable" in rig.store.notices()["gate s"]
    away.rename(bare)
    rig.until(lambda: task.state is State.LANDED)


def test_a_silent_remote_does_not_hang_the_gate(gate, project, sandbox, bare, monkeypatch):
    monkeypatch.setattr(remote, "SHORTEST_TIMEOUT", 0.3)
    project.git("config", "remote.origin.uploadpack", str(script(sandbox.path / "silent", "sleep 300")))
    rig = gate(remote="origin")
    task = rig.submit("T-1", {"a": ""})
    rig.until(lambda: task.cause is Cause.GATE)
    assert "no answer" in task.reason


def test_a_credential_prompt_is_shown_instead_of_asked(gate, project):
    class Locked(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="git"')
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Locked) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            project.git("remote", "add", "origin", f"http://made-up-token@127.0.0.1:{server.server_port}/r.git")
            rig = gate(remote="origin")
            task = rig.submit("T-1", {"a": ""})
            rig.settle()
        finally:
            server.shutdown()
    assert "asks for credentials" in task.reason and "made-up-token" not in task.reason
