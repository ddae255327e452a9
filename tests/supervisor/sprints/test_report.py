import json
from contextlib import closing

from markdown_it import MarkdownIt

from devspace.supervisor.agents.events import Usage
from devspace.supervisor.config.schema import Price
from devspace.supervisor.core.status import Landed
from devspace.supervisor.core.store import Store, connect
from devspace.supervisor.core.task import Evidence, Flag, Spec, Sprint
from devspace.supervisor.spend.meter import Payer, record
from devspace.supervisor.sprints.report import as_markdown, build_report
from devspace.tui.cli.report import as_text
from devspace.tui.slack.wording import sprint_report
from tests.support.tasks import put


def test_the_review_sees_the_whole_diff_and_its_findings_are_reported(project):
    project.shell_agent(r"""
        if [ "$DEVSPACE_TASK" = T-3 ]; then
            $(grep -o 'git diff [0-9a-f]* HEAD' ../CLAUDE.md) > "$OUT/diff"
            devspace done "Read it all" --open "Two copies of one helper"
        elif [ "$DEVSPACE_TASK" = T-4 ]; then
            exit 3
        else
            echo "by $DEVSPACE_TASK" > "$DEVSPACE_TASK.txt"
        fi
    """)
    path = project.ledger("""
        - [ ] [T-1] One
        - [ ] [T-2] Two
        - [ ] [T-3] Review | depends: T-1, T-2 | category: review
        - [ ] [T-4] Doomed
    """)
    assert "has not run" in project.devspace("report", path, expect=2).stderr
    project.devspace("run", path, expect=1)
    diff = (project.sandbox.path / "diff").read_text()
    assert "+by T-1" in diff and "+by T-2" in diff
    head, results, open_points, spend = project.devspace("report", path).stdout.split("\n\n")
    assert "3 of 4 tasks landed on sprint/s, 1 failed." in head
    assert "Read it all" in results and "Doomed" not in results
    assert "T-3  Two copies of one helper" in open_points and "T-4  Doomed (failed" in open_points
    assert "No agent has reported any." in spend
    assert "## Open points\n\n- **T-4**" in project.devspace("report", "s", "--markdown").stdout


def test_spend_adds_up_and_an_agents_words_stay_text(project):
    words = "![x](http://example.com/x) <img src=x> **bold** _a_ snake_case | `b`"
    with closing(connect(project.repo)) as db:
        store = Store(db)
        store.save_sprint(Sprint("s", "", None, "sprint/s", "main", ""))
        landed, dropped = (store.add("s", Spec(f"T-{number}", words), number) for number in (1, 2))
        landed.summary, landed.open_points, dropped.dropped = f"\x1b[2J{words}\n## Spend", [words], True
        put(store, landed, Landed())
        store.save(dropped)
        for number, (serial, model) in enumerate([(landed.serial, "m"), (dropped.serial, "m"), (None, "unknown")]):
            payer = Payer("s", f"T-{number}", serial, "worker" if serial else "planner", "claude")
            record(db, payer, [Usage(str(number), model, 0, input=1_000_000)], {"m": Price(1.5, 0)})
    report = build_report(project.repo, "s")
    text = as_text(report)
    assert "\x1b" not in text
    assert [" ".join(line.split()) for line in text.splitlines()[-5:]] == [
        "T-1 1 1,000,000 0 0 0 $1.50",
        "T-2 (removed) 1 1,000,000 0 0 0 $1.50",
        "planning 1 1,000,000 0 0 0 ~$15.00",
        "Total 3 3,000,000 0 0 0 ~$18.00",
        "~ marks an estimate: a model with no price is counted at $15 per million tokens in and $75 out.",
    ]
    html = MarkdownIt().enable("table").render(as_markdown(report))
    assert html.count(words.replace("<", "&lt;").replace(">", "&gt;")) == 3
    assert (html.count("<h2>"), html.count("<tr>")) == (3, 5)


def test_the_riskiest_come_first_with_their_evidence_and_every_flag_is_an_open_point(project):
    small = project.commit({"small": "1\n"})
    project.git("checkout", "-qb", "side")
    project.commit({"large": "1\n2\n3\n", "binary": "\0"})
    project.git("checkout", "-q", "main")
    project.commit({"other": "not the task's\n"})
    project.git("merge", "-q", "--no-ff", "--no-edit", "side")
    large = project.git("rev-parse", "HEAD")
    verified, said = Evidence("verify", "`make *` passed"), Evidence("reviewer", "<b>fine</b>")
    flaky, edited = Evidence("check", "failed once", Flag.FLAKY), Evidence("rules", "Makefile", Flag.CHECK_EDITED)
    work = [(small, [verified]), (large, [verified, said]), ("f" * 40, [flaky]), ("", [verified, flaky, edited])]
    with closing(connect(project.repo)) as db:
        store = Store(db)
        store.save_sprint(Sprint("s", "", None, "sprint/s", "main", ""))
        for number, (commit, evidence) in enumerate(work, 1):
            task = store.add("s", Spec(f"T-{number}", "Work"), number)
            task.evidence = evidence
            put(store, task, Landed(commit))
            payer = Payer("s", task.id, task.serial, "worker", "claude")
            record(db, payer, [Usage(str(number), "m", 0, input=1_000_000)], {"m": Price(number, 0)})
    report = build_report(project.repo, "s")
    assert [task.id for task in report.results] == ["T-4", "T-3", "T-2", "T-1"]
    assert report.evidence(report.results[2]) == [
        "verify: `make *` passed",
        "reviewer: <b>fine</b>",
        "2 files, +3 -0; $2.00",
    ]
    flags = [("T-4", "check-edited: Makefile"), ("T-4, T-3", "flaky: failed once")]
    assert report.open_points == flags
    html = MarkdownIt().render(as_markdown(report))
    for text in (as_text(report), html, "\n".join(sprint_report(report))):
        assert "2 tasks are flagged" in text and "None." not in text and "1 file, +1 -0; $1.00" in text
        assert text.index("check-edited") < text.index("flaky") < text.index("`make *` passed") < text.index("fine")
    assert "<b>" not in html
    assert "flagged: check-edited, flaky" in project.devspace("status").stdout
    listed = json.loads(project.devspace("status", "--json").stdout)["tasks"]
    assert listed[2]["evidence"] == [{"stage": "check", "text": "failed once", "flag": "flaky", "details": ""}]
