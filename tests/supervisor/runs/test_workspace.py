"""Where a job's files go, and what is left afterwards."""

import shutil
from pathlib import Path

import psutil

from devspace.supervisor.workers import cleaning
from tests.supervisor.runs.conftest import run, waits_for, worktrees_and_refs
from tests.support.waiting import until

NOTHING_LEFT = (1, ["refs/heads/main"])


def test_edits_go_to_a_branch_and_leave_the_checkout_alone(shell):
    shell.commit({"old.txt": "old\n", ".gitignore": "dist/\n__pycache__/\n"})
    before = shell.git("status", "--porcelain")
    script = "echo new > 'a b*.txt'; rm old.txt; mkdir dist __pycache__; touch dist/x __pycache__/y; echo made"
    result = run(shell, script)
    assert (result["result"], result["files"]) == ("made", ["a b*.txt", "dist/", "old.txt"])
    assert shell.git("status", "--porcelain") == before
    assert shell.git("diff", "--name-status", "main", result["branch"]) == "A\ta b*.txt\nD\told.txt"
    assert (Path(result["folder"]) / "dist/x").exists()


def test_a_job_sees_uncommitted_edits_but_commits_only_its_own(shell):
    shell.commit({"gone.txt": "x\n"})
    (shell.root / "gone.txt").unlink()
    shell.write("README.md", "Edited.\n")
    shell.write("notes/private.txt", "mine\n")
    shell.write(".env", "KEY=1\n")
    shell.configure(copy=[".env"], setup="touch from-setup")
    result = run(shell, "test ! -e gone.txt; cat README.md notes/private.txt .env from-setup; touch job; echo 2 >>.env")
    assert result["result"] == "Edited.\nmine\nKEY=1"
    assert shell.git("diff", "--name-only", "main", result["branch"]) == "job"


def test_a_folder_replaced_by_a_link_is_not_written_through(shell, sandbox):
    shell.commit({"data/x": "tracked\n"})
    (sandbox.path / "elsewhere").mkdir()
    (sandbox.path / "elsewhere/x").write_text("outside\n")
    shutil.rmtree(shell.root / "data")
    (shell.root / "data").symlink_to(sandbox.path / "elsewhere")
    assert run(shell, "cat data/x")["result"] == "outside"
    assert (sandbox.path / "elsewhere/x").read_text() == "outside\n"


def test_jobs_that_change_nothing_leave_no_worktree_or_ref(shell):
    shell.configure(setup="touch from-setup")
    result = run(shell, "true")
    assert (result["files"], result["folder"], result["branch"]) == ([], None, None)
    run(shell, "exit 3", expect=1)
    shell.configure(setup="echo no such package; exit 9")
    assert run(shell, "true", expect=1)["result"] == "setup exited with status 9: no such package"
    assert worktrees_and_refs(shell) == NOTHING_LEFT


def test_an_edit_deep_in_an_ignored_folder_is_work_too(shell):
    shell.commit({".gitignore": "dist/\n"})
    shell.configure(setup="mkdir -p dist/deep; echo built > dist/deep/report")
    result = run(shell, "echo mended >> dist/deep/report")
    assert result["files"] == ["dist/"]
    assert Path(result["folder"], "dist/deep/report").read_text() == "built\nmended\n"


def test_a_read_only_job_sees_the_checkout_as_it_is_and_cannot_change_it(shell):
    shell.write("README.md", "Edited.\n")
    assert run(shell, "--read-only", "cat README.md; echo x > README.md")["result"] == "Edited."
    assert (shell.root / "README.md").read_text() == "Edited.\n"
    assert worktrees_and_refs(shell) == NOTHING_LEFT


def test_in_place_edits_the_checkout_and_lists_only_the_jobs_files(shell):
    shell.write("sub/mine.txt", "mine\n")
    result = run(shell, "--in-place", "--thread=t", "touch made", cwd=shell.root / "sub")
    assert (result["files"], result["folder"]) == (["sub/made"], str(shell.root))
    assert worktrees_and_refs(shell) == NOTHING_LEFT
    assert "Add --in-place" in shell.devspace("exec", "--thread=t", "touch unasked", expect=2).stderr


def test_the_git_guard_holds(shell):
    result = run(shell, "echo x >> README.md; git stash", expect=1)
    assert shell.git("stash", "list") == ""
    assert shell.git("show", f"{result['branch']}:README.md") == "A project.\nx"


def test_a_branch_outlives_its_deleted_folder(shell):
    first = run(shell, "--thread=t", "echo work > kept.txt")
    shutil.rmtree(Path(first["folder"]).parent)
    assert run(shell, "--thread=t", "cat kept.txt")["result"] == "work"
    assert shell.git("show", f"{first['branch']}:kept.txt") == "work"


def test_cleaning_saves_work_and_spares_a_running_job(shell, sandbox):
    done = run(shell, "--thread=done", "echo work > kept.txt")
    (Path(done["folder"]) / "by-hand.txt").write_text("later\n")
    run(shell, "true")
    running = shell.start("exec", "--thread=running", f"touch late.txt; {waits_for('r')}")
    until((sandbox.path / "r.began").exists)
    worked, idle = cleaning.job_leftovers(shell.repo)
    assert done["branch"] in worked and "1 job thread " in idle
    cleaning.discard_jobs(shell.repo)
    assert cleaning.job_leftovers(shell.repo) == [] and not Path(done["folder"]).exists()
    assert shell.git("show", "refs/devspace/saved/jobs/done/1:by-hand.txt") == "later"
    (sandbox.path / "r.go").touch()
    assert "late.txt" in running.communicate()[0]


def test_what_the_branch_lacks_is_named(shell):
    shell.commit({".gitignore": "*.csv\n*.log\n__pycache__/\n"})
    shell.configure(setup="touch setup.log")
    script = "touch code results.csv; mkdir __pycache__; touch __pycache__/x; git init -q inner; touch inner/x"
    assert run(shell, "--thread=t", script)["left_out"] == ["inner/", "results.csv"]
    said = shell.devspace("exec", "--thread=t", "touch more").stderr
    assert said.endswith("until `devspace clean`:\n  inner/\n  results.csv\n")


def test_a_refused_commit_loses_neither_the_files_nor_the_answer(shell):
    refused = run(shell, "touch code; echo A=1 > .env; echo The answer", expect=1)
    assert refused["result"].startswith("The answer\n\nThe work is in ")
    assert ".env is a file for secrets" in refused["result"] and f"--thread {refused['thread']} " in refused["result"]
    mended = run(shell, "--thread", refused["thread"], "rm .env")
    assert shell.git("diff", "--name-only", "main", mended["branch"]) == "code"


def test_a_job_keeps_the_machine_awake(shell, sandbox):
    noted = sandbox.path / "awake"
    for name in ("caffeinate", "systemd-inhibit"):
        (sandbox.bin / name).write_text(f'#!/bin/sh\necho $$ > "{noted}"\nexec cat')
        (sandbox.bin / name).chmod(0o755)
    run(shell, "--timeout=30", f'until test -s "{noted}"; do sleep 0.05; done; kill -0 $(cat "{noted}")')
    assert not psutil.pid_exists(int(noted.read_text()))
