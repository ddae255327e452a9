"""Sprints, planning, caps and the other panels, by key in a real terminal."""

import json

from devspace.supervisor.api.client import Client
from tests.support.waiting import until

LEDGER = """
    # Shop
    - [ ] [T-1] Schema
    - [ ] [T-2] Cart | depends: T-1
    - [ ] [T-3] Checkout | depends: T-2
    - [ ] [T-4] Logo
    - [ ] [T-5] Fonts
"""


def test_a_ledger_is_viewed_started_resized_and_paused(project, screen):
    project.configure(workers=1)
    project.ledger(LEDGER)
    terminal = screen()
    terminal.see("sprints/s.md, not started", "T-3 Checkout  after T-2")
    terminal.press("k")
    terminal.see("s.md is not loaded. s starts it")
    terminal.press("Enter")
    terminal.see("0/5 landed", "paused")
    assert not any(task.worker for task in project.overview().tasks)

    terminal.press("g")
    terminal.see("critical path  T-1 → T-2 → T-3")
    terminal.row("◆", "T-2", "needs T-1 · blocks T-3")
    terminal.press("g", "s")
    terminal.see("T-1 is at work", "1/1 worker")

    terminal.press("/", "t-2", "Enter")
    terminal.row("▌", "T-2 Cart")
    terminal.press("/", "fonts")
    terminal.see("T-5", without=["T-4"])
    terminal.press("Enter")
    terminal.see("n spawn")
    terminal.press("n")
    terminal.see("start T-5 now")
    terminal.press("Enter")
    terminal.see("T-5 is at work")
    terminal.escape("/fonts")

    terminal.press("+", "+", "+")
    terminal.see("3/4 workers")
    terminal.press("s")
    terminal.see("Paused s.", "0/4 workers")
    assert {project.task(name).state for name in ("T-1", "T-4", "T-5")} == {"paused"}
    terminal.press("r")
    terminal.see("1/4 workers")
    assert project.task("T-5").state == "running"


def test_the_tabs_show_the_checks_output_the_history_and_the_instructions(project, screen):
    project.shell_agent("echo x > x.txt")
    project.configure(gate={"check": "test ! -e x.txt || ! echo 'expected [4], got 5'", "attempts": 1})
    Client(project.repo).run(project.ledger("- [ ] [T-1] Add up\n  Mind the carry.\n"))
    project.wait("T-1", "failed")
    terminal = screen(size=(160, 45))
    terminal.click("check  history")
    terminal.see("  expected [4], got 5\n")
    terminal.press("z", "Tab")
    terminal.see(" running\n", " landing\n", without=["tasks ─"])
    terminal.press("Tab")
    terminal.see("Mind the carry.", "devspace done")
    terminal.command("Report on")
    terminal.row("│", "T-1", "failed")


def test_the_queue_and_its_holder(project, screen):
    terminal = screen(size=(160, 40))
    terminal.see("nobody is waiting")
    first = project.start("e2e", "--", "sleep", "601")
    terminal.see(f"● pid {first.pid}", "sleep 601")
    second = project.start("e2e", "--", "sleep", "602")
    terminal.row(f"1 pid {second.pid} sleep 602")
    first.terminate()
    terminal.see("nobody is waiting", f"● pid {second.pid}")
    second.terminate()
    terminal.see(without=["sleep 60"])
    first.communicate(), second.communicate()


def test_a_plan_is_shown_revised_and_started(project, screen):
    def answer(title):
        task = {"id": "T-1", "title": title, "details": "With tests.", "depends": [], "files": ["cart.py"]}
        return json.dumps({"title": "Cart", "context": "", "tasks": [task]})

    project.shell_agent(f"""
        if grep -q "call it a basket" "$DEVSPACE_PROMPT_FILE"; then echo '{answer("Write the basket")}'
        elif grep -q "sell things" "$DEVSPACE_PROMPT_FILE" && [ "$DEVSPACE_TASK" != T-1 ]
        then echo '{answer("Write the cart")}'
        else echo started; exec cat; fi
    """)
    terminal = screen()
    terminal.press("p", "sell things", "Enter")
    terminal.see("is ready. p shows it")
    terminal.press("p")
    terminal.see("x discard")
    terminal.press("x")
    terminal.see("Discarded the plan.", without=["is ready"])
    terminal.press("p", "sell things", "Enter")
    terminal.see("is ready. p shows it")
    terminal.press("p")
    terminal.see("Plan: sell-things", "Write the cart", "With tests.")
    assert not (project.root / "sprints").exists()
    terminal.press("r")
    terminal.see("What should change?")
    terminal.press("call it a basket", "Enter")
    terminal.see("Planning")
    terminal.see("is ready. p shows it", without=["Planning"])
    terminal.press("p")
    terminal.see("Write the basket")
    terminal.press("s")
    terminal.row("running", "Write the basket")
    assert "Write the basket" in (project.root / "sprints/sell-things.md").read_text()


def test_a_broken_edit_of_a_plan_is_explained_and_survives_a_lost_terminal(project, screen):
    task = {"id": "T-1", "title": "Write the cart", "details": "With tests.", "depends": [], "files": ["cart.py"]}
    project.shell_agent(f"echo '{json.dumps({'title': 'Cart', 'context': '', 'tasks': [task]})}'")
    terminal = screen(VISUAL="echo '- [ ] [T-8] Mine | depends: T-9' >>")
    terminal.press("p", "sell", "Enter")
    terminal.see("is ready. p shows it")
    terminal.press("p")
    terminal.see("Write the cart")
    terminal.press("e")
    terminal.see("Your edit is kept", "T-9 is unknown", "e edit", without=["Write the cart"])
    terminal.tmux("respawn-pane", "-k", "cat")
    saved = project.root / "sprints/sell.md"
    until(lambda: saved.exists() and "[T-8] Mine" in saved.read_text(), "the plan to be saved")


def test_a_cap_is_shown_explained_and_raised(project, screen):
    project.shell_agent("""
        if mkdir "$OUT/spent"; then echo '{"id": "1", "model": "m", "output": 1500000}' >> "$DEVSPACE_USAGE_FILE"; fi
        exec cat
    """)
    project.configure(budget={"task_usd": 1.0}, prices={"m": {"input": 1, "output": 1}})
    terminal = screen()
    terminal.press("n", "Spend", "Enter")
    terminal.see("1 needs you", "r grant more", "$1.50 of $1\n", "─ $1.50\n", "out 1.5M", without=["of $100"])
    terminal.press("$")
    terminal.see("The largest driver, at 100% of the cost, is output")
    terminal.press("q", "r", "lots", "Enter")
    terminal.see("'lots' is not an amount")
    terminal.press("r", "25", "BSpace", ".5", "Enter")
    terminal.see("Granted $2.50 more", "$1.50 of $4", "● running")


def test_the_spend_panel_shows_the_priced_part_beside_an_unpriced_model(project, screen):
    project.shell_agent("""
        echo '{"id": "1", "model": "claude-sonnet-4-5", "output": 100000}' >> "$DEVSPACE_USAGE_FILE"
        echo '{"id": "2", "model": "unheard-of", "output": 100000}' >> "$DEVSPACE_USAGE_FILE"
        exec cat
    """)
    terminal = screen(size=(200, 50))
    terminal.press("n", "Spend", "Enter")
    terminal.see("/h + unpriced", "2 turns", "hand-backs $0.00", "of the priced", "~$9.00 of")
    terminal.row("output", "200k", "$1.50")
