"""A larger request: planned, started with a button, and followed in its thread."""

import json

import pytest

from tests.supervisor.runs.conftest import PNG
from tests.support.waiting import until
from tests.tui.slack.conftest import connect
from tests.tui.slack.stand_in import buttons

SPEND = """echo '{"id": "'$$'", "model": "claude-opus-5-6", "input": 1000000}' >> "$DEVSPACE_USAGE_FILE" """


@pytest.fixture
def plan(sandbox, project):
    """Sets the planner's next answer. A job asks for a plan, and a worker runs $OUT/ID.sh if there is one."""
    project.shell_agent("""
        case $DEVSPACE_TASK in
            slack-*) echo NEEDS-A-PLAN ;;
            planner-*) cp "$DEVSPACE_PROMPT_FILE" "$OUT/asked"; cat "$OUT/plan.json" ;;
            *) env >> "$OUT/env"; touch "$DEVSPACE_TASK.txt"
               if [ -e "$OUT/$DEVSPACE_TASK.sh" ]; then . "$OUT/$DEVSPACE_TASK.sh"; fi ;;
        esac
    """)

    def answer(*tasks, **fields):
        listed = [{"id": f"T-{n}", "files": [f"T-{n}.txt"], **task} for n, task in enumerate(tasks, 1)]
        (sandbox.path / "plan.json").write_text(json.dumps({"title": "The shop", "tasks": listed, **fields}))

    return answer


def test_a_request_is_planned_revised_started_approved_and_reported(sandbox, project, slack, plan):
    plan({"title": "Add the cart"}, {"title": "Add the till"})
    (sandbox.path / "T-1.sh").write_text(
        'until image=$(grep "[.]png$" "$DEVSPACE_PROMPT_FILE"); do sleep 0.05; done; cp "$image" "$OUT/seen"\n'
        "devspace done 'Cart added <!channel>' --open 'No tax yet'"
    )
    app = connect(project, slack)
    thread = slack.say("@devspace build a shop")
    first = slack.wait(thread, "Add the till")
    plan({"title": "Add the cart"}, {"title": "Announce the shop", "external": True, "depends": ["T-1"]})
    slack.say("drop the till and announce it", thread)
    second = slack.wait(thread, "Announce the shop")
    assert "drop the till" in (sandbox.path / "asked").read_text()
    slack.press(first, "Start")
    slack.press(second, "Start", user="U9")
    until(lambda: slack.ephemeral)
    assert not (project.root / "sprints").exists()

    slack.press(second, "Start")
    slack.press(second, "Start", user="U2")
    progress = slack.wait(thread, "T-1 Add the cart: running a command")
    slack.say("T-1 make it like this", thread, subtype="file_share", files=[slack.upload(PNG)])
    approval = slack.wait(thread, "Approval needed")
    assert project.task("T-2").state == "held" and (sandbox.path / "seen").read_bytes() == PNG
    app.kill()
    app.wait()
    connect(project, slack)
    slack.press(approval, "Approve", user="U2")
    report = slack.wait(thread, "*Results*")
    results, open_points, spend = (block["text"]["text"] for block in report["blocks"])
    assert "Cart added &lt;!channel&gt;" in results and "devspace ship sprints/build-a-shop.md" in results
    unchecked = "• T-1, T-3, T-2 unchecked: no check ran, as gate.check is not set"
    assert (open_points, spend) == (f"*Open points*\n{unchecked}\n• T-1 No tax yet", "*Spend*\nNone reported.")
    assert slack.replies(thread)[-1]["ts"] == report["ts"]
    total = len(project.overview().tasks)
    assert slack.wait(thread, f"{total} of {total} tasks landed", count=2)["ts"] == report["ts"]
    assert slack.wait(thread, f"{total} of {total} tasks landed")["ts"] == progress["ts"]
    assert sum("Approval needed" in message["text"] for message in slack.replies(thread)) == 1
    assert [path.name for path in (project.root / "sprints").iterdir()] == ["build-a-shop.md"]
    assert {"T-1.txt", "T-2.txt"} <= set(project.git("ls-tree", "--name-only", "sprint/build-a-shop").split())
    assert "stand-in" not in (sandbox.path / "env").read_text()


@pytest.mark.trial
def test_stop_caps_reviews_and_failures_are_buttons(sandbox, project, slack, plan):
    plan({"title": "Add the cart"})
    project.configure(budget={"task_usd": 3.0}, gate={"review": True})
    script = sandbox.path / "T-1.sh"
    script.write_text('touch "$OUT/began"; sleep 600')
    connect(project, slack)
    thread = slack.say("@devspace plan: a cart")
    slack.press(slack.wait(thread, "Reply to change it"), "Discard")
    slack.say("plan a smaller cart", thread)
    slack.press(slack.wait(thread, "Goal: a smaller cart"), "Start")
    until((sandbox.path / "began").exists)
    slack.say("stop", thread)
    paused = slack.wait(thread, "The sprint is paused")
    assert project.task("T-1").state == "paused"

    script.write_text(f"{SPEND}; sleep 600")
    slack.press(paused, "Resume")
    capped = slack.wait(thread, "Cap reached")
    script.write_text(
        'devspace blocked "Which colour?"; until grep -q mauve "$DEVSPACE_PROMPT_FILE"; do sleep 0.05; done; exit 1'
    )
    slack.press(capped, "Grant more and continue")
    slack.wait(thread, "Which colour?")
    slack.say("mauve", thread)
    failed = slack.wait(thread, "*Results*")
    assert "T-1: $4.00" in failed["text"]

    script.write_text("echo 'the cart' > T-1.txt")
    slack.press(failed, "Retry failed tasks")
    review = slack.wait(thread, "Review needed")
    assert "+the cart" in review["text"] and [button["text"]["text"] for button in buttons(review)] == [
        "Approve",
        "Reject",
    ]
    project.devspace("approve", "T-1")
    until(lambda: not buttons(slack.wait(thread, "Review needed")), "the button to be withdrawn")
    project.wait("T-1", "landed")


def test_an_approval_shows_the_sprints_text_and_is_asked_again_when_that_changes(project, slack, plan):
    plan({"title": "Deploy", "external": True}, context="Deploy to STAGING.")
    connect(project, slack)
    thread = slack.say("@devspace plan: release")
    slack.press(slack.wait(thread, "Reply to change it"), "Start")
    first = slack.wait(thread, "Approval needed")
    assert "Deploy to STAGING." in json.dumps(first["blocks"]) and "touches: T-1.txt" in json.dumps(first["blocks"])
    ledger = project.root / "sprints/release.md"
    ledger.write_text(ledger.read_text().replace("STAGING", "PRODUCTION"))
    second = slack.wait(thread, "Deploy to PRODUCTION.")
    until(lambda: not buttons(slack.wait(thread, "Approval needed")), "the first button to be withdrawn")
    assert project.task("T-1").state == "held"
    slack.press(second, "Approve")
    project.wait("T-1", "landed")
