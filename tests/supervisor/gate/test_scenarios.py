"""Whole runs of the installed command, in situations where similar tools broke the branch."""

import sys

from tests.supervisor.gate.rig import landed_keys

TWO_TASKS = "- [ ] [T-1] First\n- [ ] [T-2] Second\n"
AFTER_THE_FIRST = 'until git log sprint/s | grep -q "s/T-1"; do sleep 0.05; done'


def together(first, second, handed_back):
    """Both start from the same commit, and the second submits once the first has landed."""
    return f"""
        case $DEVSPACE_TASK in
        T-1) until test -e $OUT/begun; do sleep 0.05; done; {first};;
        T-2) if test -e $OUT/begun; then cp "$DEVSPACE_PROMPT_FILE" $OUT/prompt; {handed_back}
             else touch $OUT/begun; {AFTER_THE_FIRST}; {second}; fi;;
        esac
    """


def test_changes_that_pass_alone_and_fail_together(project, sandbox):
    project.commit({"lib.py": "def old(): pass\n"})
    check = (
        f'for file in *.py; do {sys.executable} -B "$file" || exit; done; git rev-parse HEAD >> {sandbox.path}/green'
    )
    project.configure(gate={"check": check})
    rename, call = "echo 'def new(): pass' > lib.py", "echo 'import lib; lib.{}()' > caller.py"
    project.shell_agent(together(rename, call.format("old"), f"grep -q new lib.py; {call.format('new')}"))
    project.write("README.md", "An edit that is not committed.\n")
    project.devspace("run", project.ledger(TWO_TASKS))
    assert "has no attribute 'old'" in (sandbox.path / "prompt").read_text()
    assert landed_keys(project, "sprint/s") == ["s/T-1", "s/T-2"]
    stops = project.git("reflog", "--format=%H", "sprint/s").split()[:-1]
    assert set(stops) <= set((sandbox.path / "green").read_text().split())

    project.devspace("ship", "sprints/s.md")
    assert project.git("show", "main:sprints/s.md").count("[x]") == 2
    assert project.git("status", "--porcelain").split("\n") == [" M README.md", "?? devspace.toml"]
    assert (project.root / "README.md").read_text() == "An edit that is not committed.\n"


def test_two_insertions_at_one_line_keep_both_sides(project, sandbox):
    resolve = "grep -q '^<<<<<<<' README.md; grep -v '^[<=>]' README.md > $OUT/both; cp $OUT/both README.md"
    project.shell_agent(together("echo one >> README.md", "echo two >> README.md", resolve))
    project.devspace("run", project.ledger(TWO_TASKS))
    assert "- README.md" in (sandbox.path / "prompt").read_text()
    assert project.git("show", "sprint/s:README.md") == "A project.\ntwo\none"
    assert "<<<<<<<" not in project.git("log", "-p", "-m", "sprint/s")


def test_work_that_does_not_land_stays_open_and_its_dependents_wait(project):
    project.configure(gate={"check": "test ! -e T-1", "attempts": 2})
    project.shell_agent("touch $DEVSPACE_TASK; devspace done 'All done'")
    ledger = project.ledger(f"{TWO_TASKS}- [ ] [T-3] Third | depends: T-1\n")
    output = project.devspace("run", ledger, expect=1).stdout
    assert [task.state for task in project.overview().tasks] == ["failed", "landed", "blocked"]
    assert "refused by the gate 2 times" in output and "- [ ] [T-1]" in ledger.read_text()


def test_a_run_on_a_red_target_asks_for_a_person_and_the_next_run_lands(project):
    project.configure(gate={"check": "test -e mended", "target": "main"})
    project.shell_agent("echo run >> $DEVSPACE_TASK")
    ledger = project.ledger("- [ ] [T-1] First\n")
    assert "already red" in project.devspace("run", ledger, expect=4).stdout
    project.commit({"mended": ""})
    project.devspace("run", ledger)
    assert (project.root / "T-1").read_text() == "run\n"
