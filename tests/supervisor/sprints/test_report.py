from contextlib import closing

from markdown_it import MarkdownIt

from devspace.supervisor.agents.events import Usage
from devspace.supervisor.config.schema import Price
from devspace.supervisor.core.status import Landed
from devspace.supervisor.core.store import Store, connect
from devspace.supervisor.core.task import Spec, Sprint
from devspace.supervisor.spend.meter import Payer, record
from devspace.supervisor.sprints.report import as_markdown, build_report
from devspace.tui.cli.report import as_text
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
            record(db, payer, Usage(str(number), model, 0, input=1_000_000), {"m": Price(1.5, 0)})
    report = build_report(project.repo, "s")
    text = as_text(report)
    assert "\x1b" not in text
    assert [" ".join(line.split()) for line in text.splitlines()[-4:]] == [
        "T-1 1 1,000,000 0 0 0 $1.50",
        "T-2 (removed) 1 1,000,000 0 0 0 $1.50",
        "planning 1 1,000,000 0 0 0 unpriced",
        "Total 3 3,000,000 0 0 0 $3.00 + unpriced",
    ]
    html = MarkdownIt().enable("table").render(as_markdown(report))
    assert html.count(words.replace("<", "&lt;").replace(">", "&gt;")) == 3
    assert (html.count("<h2>"), html.count("<tr>")) == (3, 5)
