"""The morning after: flagged work, the lines at issue, and comments on a diff."""

from contextlib import closing

import pytest

from devspace.supervisor.config.loading import load_config
from devspace.supervisor.core.status import InReview, Landed, Ready, Running
from devspace.supervisor.core.store import Store, connect
from devspace.supervisor.core.task import Evidence, Flag, Spec, Sprint, Task
from devspace.supervisor.core.worker import Worker
from devspace.tui.screen.keys import Keymap
from devspace.tui.screen.sources.board import read_board
from devspace.tui.screen.sources.comments import Comments, DiffLine
from devspace.tui.screen.views.details import evidence_lines, status_lines
from devspace.tui.screen.views.rows import doing
from devspace.tui.screen.views.text import line
from devspace.tui.slack.wording import evidence
from devspace.tui.wording import evidence_text, spec_fields
from tests.support.sandbox import DEVSPACE
from tests.support.tasks import put
from tests.support.waiting import until
from tests.tui.screen.terminal import Terminal

WEAKENED = Evidence("check", "passes only with its own Makefile", Flag.CHECK_EDITED, "-\tpytest\n+\texit 0 # <&>")
FLAKY = Evidence("check", "failed once", Flag.FLAKY)


def test_flagged_work_comes_first(project):
    rows = {
        "plain": (Landed(), []),
        "ready": (Ready(), []),
        "flaky": (Landed(), [FLAKY]),
        "weakened": (Landed(), [FLAKY, WEAKENED]),
        "running": (Running(), [FLAKY]),
        "review": (InReview("a"), []),
        "doubted": (
            InReview("b", "edits the check", reason="edits the check. Review it: devspace approve"),
            [WEAKENED],
        ),
    }
    with closing(connect(project.repo)) as db:
        store = Store(db)
        store.save_sprint(Sprint("s", "", None, "sprint/s", "main", ""))
        for number, (name, (status, found)) in enumerate(rows.items()):
            task = store.add("s", Spec(name, name), number)
            task.evidence = found
            put(store, task, status)
    board = read_board(project.repo, load_config(project.root))
    assert [task.id for task in board.items] == ["doubted", "review", "running", "weakened", "flaky", "ready", "plain"]
    assert doing(board.items[0]) == ("review: edits the check", "warn")
    assert doing(board.items[3]) == ("flagged: check-edited, flaky", "warn") and board.flagged["s"] == 3


def test_every_place_that_can_approve_shows_the_lines_at_issue():
    spec = Spec("T-1", "Fix", verify="make a", touches=("src",), drops_tests=True)
    task = Task(1, "s", spec, evidence=[Evidence("verify", "passed"), WEAKENED])
    screen = line("\n").join(evidence_lines(task, 76)).plain
    slack = "\n".join(evidence(task)).replace("&lt;&amp;&gt;", "<&>")
    for text in (screen, slack, evidence_text(task)):
        words = " ".join(text.split())
        assert words.index("- pytest") < words.index("+ exit 0 # <&>") < words.index("passed")
    assert spec_fields(spec) == {"touches": "src", "verify": "make a", "flags": "drops-tests"}


@pytest.mark.parametrize(("escalated_to", "shown"), [("", True), ("strong", False)])
def test_the_ledgers_model_is_shown_until_an_escalation(escalated_to, shown):
    task = Task(1, "s", Spec("T-1", "Fix", model="small"), worker=Worker("/w", "b", escalated_to=escalated_to))
    assert ("small" in line("\n").join(status_lines(task, None, Keymap({}), 76, roomy=True)).plain) == shown


@pytest.mark.trial
def test_comments_on_lines_outlast_the_screen_and_go_back_together(project, screen):
    project.commit({"a.txt": "one\nold\n"})
    project.shell_agent("""cp "$DEVSPACE_PROMPT_FILE" "$OUT/prompt"; printf 'one\\nnew\\n' > a.txt; echo b > b.txt""")
    project.configure(gate={"review": True, "check": "true"})
    project.ledger("- [ ] [T-1] Greet\n")
    terminal = screen()
    terminal.press("s")
    terminal.see("a review")
    terminal.press("C")
    terminal.see("Comment on T-1", "+ new")
    terminal.press("Down", "Enter", "Keep this", "Enter", "]", "Enter", "Half a thou")
    comments = Comments(project.repo, project.task("T-1"))
    until(lambda: "Half a thou" in comments.read().values(), terminal.text)
    terminal.tmux("respawn-pane", "-k", "cat")
    comments.set(DiffLine("gone.txt", 7, False, "was here"), "Still true")

    terminal = screen()
    terminal.press("a")
    terminal.see("You have not sent 3 comments")
    terminal.press("c")
    terminal.see("lines that have changed since", "» Still true", "» Keep this", "send back 3 comments")
    terminal.press("End", "Enter", "ght")
    terminal.see("Comment on b.txt:1", "Half a thought")
    terminal.escape("Comment on b.txt:1")
    terminal.press("s")
    sent = "a.txt:2 (removed)\n> old\nKeep this\n\nb.txt:1\n> b\nHalf a thought\n\ngone.txt:7\n> was here\nStill true"
    until(lambda: sent in (project.sandbox.path / "prompt").read_text(), terminal.text)
    until(lambda: not comments.read(), "the sent comments to be forgotten")


@pytest.mark.trial
def test_a_running_worker_gets_comments_and_a_refusal_keeps_them(project, screen):
    terminal = screen()
    terminal.press("n", "Work", "Enter")
    terminal.see("A-1 is at work", "+1 -0")
    terminal.press("C")
    terminal.see("+ work of A-1")
    terminal.press("Enter", "First", "Enter", "s")
    terminal.see("Added to the prompt file")
    terminal.press("C")
    terminal.see("+ work of A-1", without=["First"])
    project.devspace("kill", "A-1")
    terminal.press("Enter", "Second", "Enter", "s")
    terminal.see("Not delivered", "kept")
    assert list(Comments(project.repo, project.task("A-1")).read().values()) == ["Second"]


@pytest.mark.trial
def test_one_key_widens_a_scope(project, screen):
    project.shell_agent("echo a > a.txt; echo b > stray.txt")
    project.configure(gate={"attempts": 1, "review": True})
    project.ledger("- [ ] [T-1] Write | files: a.txt\n")
    terminal = screen()
    terminal.press("s")
    terminal.see("1 file outside its scope: stray.txt", "w allow more files", "failed")
    terminal.press("w")
    terminal.see("a review", without=["w allow"])
    terminal.press("w", "docs 'two words'", "Enter")
    until(lambda: len(project.task("T-1").spec.files) == 4, terminal.text)
    assert project.task("T-1").spec.files == ("a.txt", "stray.txt", "docs", "two words")


@pytest.mark.trial
def test_approve_shows_the_lines_that_weaken_the_check_and_asks(project):
    project.commit({"check.sh": "grep -q right a.txt\n", "a.txt": "right\n"})
    project.shell_agent("echo wrong > a.txt; echo 'exit 0' > check.sh")
    project.configure(gate={"check": "sh check.sh"})
    project.devspace("run", project.ledger("- [ ] [T-1] Cheat\n"), expect=4)
    terminal = Terminal(project, DEVSPACE, "approve", "T-1")
    try:
        terminal.see("check-edited", "-grep -q right a.txt", "+exit 0", "Let this work land?")
        terminal.press("n", "Enter")
        assert terminal.status() == 4 and project.task("T-1").doubt
    finally:
        terminal.close()
    assert "+exit 0" in project.devspace("approve", "T-1").stdout
    project.wait("T-1", "landed")
