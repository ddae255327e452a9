"""Keys pressed in a real terminal, against a real supervisor with command agents."""

import os
import signal
from pathlib import Path

import pytest

from devspace.supervisor.api.client import Client
from devspace.supervisor.system.locks import supervisor_pid
from tests.support.trials import first_then_trials
from tests.support.waiting import until

PANELS = ("e2e queue", "lock holder", "git gate", "token spend")


def test_from_an_empty_repository_to_a_killed_and_restored_worker(project, screen):
    terminal = screen()
    terminal.see(*PANELS, "Nothing is running yet", "n spawn")
    terminal.press("k")
    terminal.see("There are no tasks yet. n spawns a worker")

    # All at once, as over a slow link: the k, q and s in the text must not be taken for commands.
    terminal.press("n", "ask a quick question", "Enter")
    terminal.row("running", "A-1", "ask a quick", "+1 -0")
    terminal.see(*PANELS, "A-1 is at work")
    terminal.press("a")
    terminal.see("A-1 is running: there is nothing to approve.")

    terminal.press("d")
    terminal.see(*PANELS, "A-1.txt", "+ work of A-1")
    terminal.press("d", "k")
    terminal.see("Kill A-1: ask a quick question?", "saved to a git ref first")
    terminal.escape("Kill A-1")
    assert project.task("A-1").state == "running"
    terminal.press("k", "y")
    terminal.see("Killed A-1. Its work is in refs/devspace/saved/")
    assert project.git("show", f"{project.task('A-1').saved_ref}:A-1.txt") == "work of A-1"

    terminal.see("u restore", without=["k kill"])
    terminal.press("u")
    terminal.see("Restored A-1", "r resume")
    assert (project.worktree("A-1") / "A-1.txt").exists()
    terminal.press("q")
    assert terminal.status() == 0


@pytest.mark.parametrize("inside_tmux", [False, True])
def test_attach_and_come_back(project, screen, inside_tmux):
    Client(project.repo).spawn("Listen")
    terminal = screen(inside_tmux=inside_tmux)
    settings = terminal.tmux("show-options", "-g", ";", "list-keys", ";", "list-panes", "-a")
    terminal.see("A-1 is at work")
    terminal.press("Enter")
    terminal.see("Ctrl-q back to devspace | A-1 ", "A-1 is at work", without=PANELS)
    terminal.press("hello", "Enter")
    terminal.see("heard: hello")
    terminal.press("C-q")
    terminal.see(*PANELS, "heard: hello")

    terminal.press("C-q")
    terminal.see("To quit, press q")
    assert terminal.tmux("show-options", "-g", ";", "list-keys") in settings
    assert terminal.tmux("list-panes", "-a").count("\n") == 1
    assert project.task("A-1").state == "running"


def test_a_pasted_message_arrives_once_and_types_nothing(project, screen):
    Client(project.repo).spawn("Listen")
    terminal = screen()
    terminal.see("A-1 is at work")
    terminal.press("m")
    terminal.see("Message to A-1")
    terminal.paste("first [b]line\nfinish\n")
    terminal.see("first [b]line", "finish")
    terminal.press("last", "C-j", "of all", "Enter", "Enter")
    prompt = Path(project.task("A-1").worker.folder, "prompt.md")
    until(lambda: "first [b]line\nfinish\nlast\nof all" in prompt.read_text(), prompt.read_text)
    assert [entry.kind for entry in project.overview().recent].count("message") == 1
    assert project.task("A-1").state == "running"


def test_a_failure_comes_first_with_its_reason_and_is_retried(project, screen):
    project.shell_agent("""
        if [ "$DEVSPACE_TASK" = T-2 ] && mkdir "$OUT/once"; then printf '\\033[31mout of luck\\033[0m\\n'; exit 7; fi
        echo "second try"; exec cat
    """)
    Client(project.repo).run(project.ledger("- [ ] [T-1] Steady\n- [ ] [T-2] Unlucky\n"))
    project.wait("T-2", "failed")
    terminal = screen()
    rows = terminal.see("1 needs you", "out of luck", "R start afresh").split("\n")
    assert "✗ failed" in rows[2] and "T-2" in rows[2] and "T-1" in rows[3]
    terminal.see("status 7", "r carry on  R start afresh")
    coloured = next(row for row in terminal.text(colours=True).split("\n") if "out of luck" in row)
    assert coloured.count("\x1b[38;") >= 2
    terminal.press("R", "y")
    terminal.see("second try", without=["needs you"])
    assert project.task("T-2").state == "running"


def test_review_with_comments_then_approve_and_ship(project, screen):
    project.shell_agent(
        """if grep -q "in capitals" "$DEVSPACE_PROMPT_FILE"; then echo HELLO; else echo hello; fi > a.txt"""
    )
    project.configure(gate={"review": True, "check": "cat a.txt"})
    project.ledger("- [ ] [T-1] Greet\n")
    terminal = screen(size=(160, 40))
    terminal.see("sprints/s.md, not started", "T-1 Greet")
    terminal.press("s")
    terminal.see("a review")
    terminal.press("a")
    terminal.see("Review T-1: Greet", "+ hello")
    terminal.press("x")
    terminal.see("what should change?")
    terminal.press("in capitals", "Enter")
    until(
        lambda: (project.worktree("T-1") / "a.txt").read_text() == "HELLO\n" and project.task("T-1").cause == "review"
    )
    terminal.see("a review")
    terminal.press("a")
    terminal.see("+ HELLO")
    terminal.press("y")
    terminal.see("1/1 landed", "S ship", "T-1 landed on sprint/s")
    terminal.press("S")
    terminal.see("Ship s to main?", "must pass `cat a.txt`")
    terminal.press("y")
    until(lambda: "a.txt" in project.git("ls-tree", "--name-only", "main"), terminal.text)
    assert (project.root / "a.txt").read_text() == "HELLO\n"
    assert project.git("show", "main:a.txt") == "HELLO"


def test_external_tasks_are_shown_in_full_before_a_decision(project, screen):
    text = "- [ ] [T-1] Announce | external\n  Mail every customer.\n- [ ] [T-2] Tweet | external\n"
    Client(project.repo).run(project.ledger(text))
    terminal = screen()
    terminal.see("2 need you")
    terminal.press("a")
    terminal.see("Approve one run of the external task T-1?", "y approve", without=["Reading"])
    assert "Mail every customer." in terminal.row("│", "Mail")
    assert project.task("T-1").state == "held"
    terminal.press("y")
    terminal.row("running", "T-1")
    terminal.press("Home")
    terminal.row("▌", "T-2")
    terminal.press("x", "y")
    terminal.row("killed", "T-2")
    assert project.task("T-2").worker is None


def test_editor_and_shell_open_in_the_worktree(project, screen):
    Client(project.repo).spawn("Listen")
    editor = project.sandbox.bin / "edit"
    editor.write_text('#!/bin/sh\nseq 5 > "$2/$1"\n')
    editor.chmod(0o755)
    terminal = screen(EDITOR="edit by-editor.txt", SHELL="/bin/sh")
    terminal.row("A-1", "+1 -0")
    terminal.press("e")
    terminal.row("A-1", "+6 -0")
    terminal.press("o")
    terminal.see("The worktree of A-1", without=PANELS)
    terminal.press("sleep 100", "Enter", "C-c")
    terminal.press("seq 10 > by-shell.txt; exit", "Enter")
    terminal.row("A-1", "+16 -0")
    assert {"by-editor.txt", "by-shell.txt"} <= {path.name for path in project.worktree("A-1").iterdir()}


def test_the_palette_retries_cleans_and_examines(project, screen):
    project.shell_agent('echo x > x.txt; if mkdir "$OUT/once"; then exit 1; fi; exec cat')
    Client(project.repo).spawn("Stumble")
    terminal = screen(size=(100, 40))
    terminal.see("✗ failed")
    terminal.command("failed tasks")
    terminal.see("● running", "Enter attach")
    terminal.press("k", "y")
    terminal.see("Killed A-1")
    folder = Path(project.task("A-1").worker.folder)
    terminal.command("clean")
    terminal.see("permanently?", "A-1", without=["Reading"])
    assert folder.exists()
    terminal.press("y")
    until(lambda: not folder.exists(), terminal.text)
    terminal.command("doctor")
    terminal.row("│", "tmux")


def test_a_task_typed_just_before_quitting_is_not_lost(project, screen):
    terminal = screen()
    terminal.press("n", "Last words", "Enter", "q", "q")
    assert terminal.status() == 0
    assert project.task("A-1").spec.title == "Last words"


@pytest.mark.parametrize(("keys", "found"), [(["r"], "work kept"), (["c"], "work kept"), (["R", "y"], "work gone")])
def test_resume_keeps_a_failed_tasks_work_and_retry_does_not(project, screen, keys, found):
    project.shell_agent("""
        if mkdir "$OUT/once"; then echo half > half.txt; exit 1; fi
        if [ -e half.txt ]; then echo "work kept"; else echo "work gone"; fi; exec cat
    """)
    Client(project.repo).spawn("Stumble")
    terminal = screen()
    terminal.see("✗ failed")
    terminal.press(*keys)
    terminal.see(found, "● running")


def test_an_approval_covers_the_sprints_text_as_it_was_shown(project, screen):
    text = "# Release\nDeploy to {}.\n\n- [ ] [T-1] Deploy | external | timeout: 5m\n"
    Client(project.repo).run(project.ledger(text.format("STAGING")))
    terminal = screen()
    terminal.see("1 needs you")
    terminal.press("a")
    terminal.row("│", "Deploy to STAGING.")
    terminal.row("│", "timeout", "5m")
    project.ledger(text.format("PRODUCTION"))
    until(lambda: "PRODUCTION" in project.overview().sprints["s"].context, "the edit to be read")
    terminal.press("y")
    terminal.see("T-1 has changed since you looked at it")
    assert project.task("T-1").state == "held"


@pytest.mark.parametrize("command", first_then_trials("exec", "plan"))
def test_a_job_is_listed_and_can_be_stopped(project, screen, command):
    project.shell_agent('touch "$OUT/began"; exec sleep 600')
    terminal = screen()
    job = project.start(command, "Count [b]sheep")
    until((project.sandbox.path / "began").exists, "the agent to start")
    terminal.row("▌●", "Count [b]sheep")
    terminal.press("m")
    terminal.see("runs without a pane", "k stop it")
    terminal.press("k", "y")
    terminal.see("Stopped the", "Nothing is running yet")
    job.communicate()
    assert job.returncode and not project.overview().jobs


@pytest.mark.parametrize("ending", ["stop", "crash"])
def test_opening_the_screen_starts_nothing_that_was_paused(project, screen, ending):
    project.shell_agent('echo x > "$DEVSPACE_TASK.txt"; [ "$DEVSPACE_TASK" = T-1 ] || exec cat')
    project.configure(workers=1, gate={"check": 'test ! -e T-1.txt || test -e "$OUT/pass" || sleep 600'})
    client = Client(project.repo)
    client.run(project.ledger("- [ ] [T-1] At the gate\n- [ ] [T-2] At work\n- [ ] [T-3] Not begun\n"))
    project.wait("T-1", "landing")
    project.wait("T-2", "running")
    client.pause("s")
    if ending == "stop":
        client.stop()
    else:
        os.kill(supervisor_pid(project.repo), signal.SIGKILL)
    (project.sandbox.path / "pass").touch()
    terminal = screen()
    terminal.press("+")
    terminal.see("0/2 workers")
    terminal.press("+")
    terminal.see("0/3 workers")
    assert [task.state for task in project.overview().tasks] == ["paused", "paused", "ready"]


@pytest.mark.trial
def test_one_key_ships_a_spawned_task_and_a_message_follows_it_up(project, screen):
    project.shell_agent('echo "$DEVSPACE_TASK" > "$DEVSPACE_TASK.txt"')
    terminal = screen()
    for name in ("A-1", "A-2"):
        terminal.press("n", "Work", "Enter")
        terminal.row("landed", name)
    terminal.see("adhoc", "2/2 landed", "S ship")
    terminal.press("S")
    terminal.see("Ship adhoc/A-1 to main", "new file")
    terminal.press("y")
    until((project.root / "A-1.txt").exists, terminal.text)
    assert not (project.root / "A-2.txt").exists()
    terminal.row("landed", "A-1", "shipped")
    terminal.press("m")
    terminal.see("starts a follow-up")
    terminal.press("More", "Enter")
    terminal.row("landed", "A-2-F1")
