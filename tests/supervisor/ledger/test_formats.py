import json
import re

import pytest

from devspace.supervisor.core.task import Sprint
from devspace.supervisor.ledger.graph import levels
from devspace.supervisor.ledger.location import find_plan, plan_files, plan_name
from devspace.supervisor.ledger.plans import assign_ids, read_ledger, tick
from devspace.supervisor.system.errors import DevspaceError
from tests.supervisor.ledger import samples
from tests.supervisor.ledger.samples import KIRO, SPEC_KIT, STEPS, master_task

BOX = r"(?<=- )\[[ -]\]"
# The sprint's name, the format, the waves, and the only change that finishing everything makes.
EXPECTED = {
    "specs/001-cart/tasks.md": ("001-cart", "Spec Kit", "T001 | T002 T003 | T004 | T006 T007 | T008", BOX, "[X]"),
    ".kiro/specs/cart/tasks.md": ("cart", "Kiro", "1 | 2.1 | 2.2 | 2.3 | 3", BOX, "[x]"),
    "openspec/changes/add-totals/tasks.md": ("add-totals", "OpenSpec", "1.2 | 2.1", BOX, "[x]"),
    "docs/plans/2026-01-05-cart.md": ("2026-01-05-cart", "a step-by-step plan", "1 | 2", BOX, "[x]"),
    "scripts/ralph/prd.json": ("ralph", "Ralph's prd.json", "US-002 | US-001", '(?<= "passes": )false', "true"),
    ".taskmaster/tasks/tasks.json": ("taskmaster", "Task Master", "1 2 | 3", '"pending"', '"done"'),
    ".beads/issues.jsonl": ("beads", "beads", "shop-a1 shop-c3 | shop-b2.1 | shop-b2", "^", ""),
    "backlog/tasks": ("backlog", "Backlog.md", "TASK-2 | TASK-10", "To Do", "Done"),
}


@pytest.fixture
def write(tmp_path):
    (tmp_path / ".git").mkdir()

    def write(name, text, encoding="utf-8"):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode(encoding))
        return path

    return write


def waves(path, choice=""):
    return " | ".join(map(" ".join, levels(task for task in read_ledger(path, choice).tasks if not task.done)))


def by_id(path):
    return {task.id: task for task in read_ledger(path).tasks}


@pytest.mark.parametrize(("ending", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r", "utf-16")])
@pytest.mark.parametrize("place", EXPECTED)
def test_a_plan_keeps_its_ids_and_order_and_gains_only_its_tools_mark(tmp_path, write, place, ending, encoding):
    for name, text in samples.PLANS.items():
        write(name, text.replace("\n", ending), encoding)
    path, (name, label, order, unfinished, finished) = tmp_path / place, EXPECTED[place]
    before = {file: file.read_bytes().decode(encoding) for file in plan_files(path)}
    ledger = read_ledger(path)
    assert (ledger.name, ledger.format, waves(path)) == (name, label, order)

    assign_ids(path)
    for task in ledger.tasks:
        tick(path, task)

    for file, text in before.items():
        assert file.read_bytes() == re.sub(unfinished, finished, text).encode(encoding)
    after = read_ledger(path)
    assert ([task.edition for task in after.tasks], after.context) == (
        [t.edition for t in ledger.tasks],
        ledger.context,
    )
    tick(path, *after.tasks, done=False)
    assert read_ledger(path) == ledger


def test_a_fix_plan_goes_by_priority_and_keeps_its_ids_when_lines_are_added(write):
    tasks = read_ledger(path := write("@fix_plan.md", samples.FIX_PLAN)).tasks
    assert [task.title for task in tasks] == ["Mend the build", "Mend the tests", "Polish"]
    assert waves(path) == " | ".join(task.id for task in tasks)
    write("@fix_plan.md", text := samples.FIX_PLAN.replace("- [ ] Polish", "- [ ] Rest\n- [ ] Polish"))
    assign_ids(path)
    tick(path, tasks[0])
    assert path.read_text() == text.replace("[ ] Mend the build", "[x] Mend the build")


def test_a_storys_tests_land_with_its_last_task_and_workers_are_shown_the_spec(write):
    write("specs/001-cart/spec.md", "")
    ledger = read_ledger(write("specs/001-cart/tasks.md", SPEC_KIT))
    assert "T005: [US1] Contract test" in ledger.tasks[-1].details
    assert ledger.tasks[-1].touches == ("src/shop/api.py", "tests/test_cart.py")
    assert ledger.notes == ["T008 includes T005: tests that would fail without it."]
    assert "`specs/001-cart/spec.md`" in ledger.context
    assert "design.md" not in ledger.context


def test_a_phase_of_tests_lands_with_the_next_and_later_tests_stand_alone(write):
    text = "## Tests First (TDD)\n- [ ] T1 [P] A\n## Core\n- [ ] T2 [P] B\n- [ ] T3 [P] C\n## Polish\n"
    assert waves(write("a.md", text + "- [ ] T4 Unit tests for B\n- [ ] T5 Docs\n")) == "T2 | T3 | T4 | T5"


@pytest.mark.parametrize("prose", ["T006 blocks T007", "**T007** depends on T006", "T006 → T007"])
def test_an_order_stated_in_prose_holds_within_a_wave(write, prose):
    assert waves(write("a.md", f"{SPEC_KIT}- {prose}\n")).endswith("T006 | T007 | T008")


def test_a_tick_out_of_turn_does_not_cut_the_chain(write):
    assert waves(write("a.md", "- [ ] T1 A\n- [x] T2 B\n- [ ] T3 C\n")) == "T1 | T3"


def test_a_kiro_parent_is_ticked_after_its_last_sub_task(write):
    tasks = by_id(path := write("tasks.md", KIRO))
    assert [task.id for task in tasks.values() if task.category == "optional"] == ["2.2"]
    assert "Part of 2: Build the cart" in tasks["2.1"].details
    tick(path, tasks["2.1"], tasks["2.2"])
    assert "- [ ] 2. Build" in path.read_text()
    tick(path, tasks["2.3"])
    assert "- [x] 2. Build" in path.read_text()


def test_an_optional_task_under_a_ticked_parent_is_not_run(write):
    path = write("tasks.md", re.sub(r"\[.\] 2", "[x] 2", KIRO))
    assert (waves(path), read_ledger(path).notes) == ("1 | 3", ["Not run: 2.2 (optional, and 2 is ticked)"])


def test_kiros_waves_run_side_by_side(write):
    graph = json.dumps({"waves": [{"id": 0, "tasks": ["1"]}, {"id": 1, "tasks": ["2.1", "2.3"]}, {"tasks": ["2.2"]}]})
    assert waves(write("a.md", f"{KIRO}\n## Task Dependency Graph\n```json\n{graph}\n```\n")) == "1 | 2.1 2.3 | 2.2 | 3"


def test_steps_are_the_details_of_their_task(write):
    task = by_id(write("a.md", STEPS))["1"]
    assert task.touches == ("src/cart.py", "src/shop.py")
    assert task.details.endswith("- [ ] **Step 2: Commit**")


def test_what_is_deferred_is_not_run_and_nor_is_what_waits_for_it(write):
    tasks = [master_task(1, status="deferred"), master_task(2, 1), master_task(3.0, status="In Progress")]
    path = write("tasks.json", json.dumps({"tasks": tasks}))
    assert (waves(path), read_ledger(path).notes) == ("3", ["Not run: 1 (deferred), 2 (waits for 1)"])


TWO_TAGS = json.dumps({"master": {"tasks": [master_task(1)]}, "next": {"tasks": [master_task(7)]}})


@pytest.mark.parametrize(
    ("name", "text", "says", "choice", "count"),
    [
        ("tasks.json", TWO_TAGS, "tags: master, next", "task-master:next", 1),
        ("a.md", "### Task 1: A\n- [ ] T001 B\n- [ ] T002 C\n", "as spec-kit or as steps", "steps", 1),
        ("a.md", "- [ ] T001 A\n- [ ] T002 B\n- [ ] T003 C | external\n", "spec-kit or as ledger", "ledger", 1),
        ("a.md", "## Phase 1\n- [ ] A\n## Phase 2\n- [ ] B\n", "line 1: the headings", "list", 2),
        ("a.md", "- [ ] Step 1: A\n- [ ] Step 2: B\n", "numbered", "ledger", 1),
        ("a.md", "- [ ] A\n- [ ] B (depends on 1)\n", "line 2: .* wait for another", "list", 2),
        ("a.md", "- [ ] T1 A (depends on T2)\n- [ ] T2 B\n", "T1 -> T2 -> T1", "list", 2),
        ("a.md", "- [ ] T1 A\n- [ ] B\n- [ ] T2 C\n", "line 2: .* no id", "list", 3),
    ],
)
def test_doubt_is_refused_with_a_way_to_choose(write, name, text, says, choice, count):
    with pytest.raises(DevspaceError, match=says) as refusal:
        read_ledger(path := write(name, text))
    assert f"--format {choice.partition(':')[0]}" in refusal.value.hint
    assert len(levels(read_ledger(path, choice).tasks)) == count


@pytest.mark.parametrize(
    ("name", "text", "says"),
    [
        ("prd.json", samples.PRD[:-9], "Correct the JSON"),
        ("prd.json", samples.PRD.replace('"US-001"', '"../up"'), "cannot be a task's id"),
        ("package.json", "{}", "is not a plan of"),
        ("a.jsonl", samples.bead("a-1", waits_for="a-2"), "line 1: .*'waits-for'"),
        ("a.jsonl", samples.bead("a-1", blocks="a-2"), "no task has that id"),
        ("a.md", "- [ ] T1 A\n\x1b[31m- [ ] T2 B\n", "line 2: control characters"),
        ("a.md", "- [ ] T1 A\n- [ ] T1 B\n", "line 2: T1 is a duplicate"),
        ("a.md", STEPS.replace("== 0\n```", "== 0") + "```sh\nls\n```\n", "line 13: this code fence hides the task"),
        ("a.md", "- [ ] A\n" * 20_001, "limit of 20,000 tasks"),
        ("a.md", "- [ ] A\n" + "  more\n" * 200_000, "limit of 200,000 lines"),
        ("a.jsonl", "{}\n" * 20_001, "limit of 20,000 tasks"),
    ],
    ids=lambda value: value[:30],
)
def test_a_faulty_plan_is_refused(write, name, text, says):
    with pytest.raises(DevspaceError, match=says):
        read_ledger(write(name, text))


@pytest.mark.parametrize("start", ["- [ ] [T-1] A", "### Task 1: A"])
def test_boxes_that_a_mismatched_fence_hides_are_reported(write, start):
    ledger = read_ledger(write("a.md", f"{start}\n```\n- [ ] B\n```sh\nls\n```\n"))
    assert ledger.notes[0] == "The code fence at line 2 is mismatched, and hides boxes: line 3."


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("specs/001-cart/tasks.md", "- [ ] [T-1] T001 A\n- [ ] [T-2] T002 B\n"),
        ("a.md", "### Task 1: A\n- [ ] [T-1] A\n### Task 2: B\n- [ ] B\n"),
        ("sprints/a.md", "## Phase 1\n- [ ] A\n## Phase 2\n- [ ] B\n"),
        ("TODO.md", "## Todo\n1. [ ] A\n2. [ ] 2.5 times faster\n"),
    ],
)
def test_our_own_ledgers_are_not_taken_for_another_tools(write, name, text):
    assert (read_ledger(path := write(name, text)).format, waves(path)) == ("", "T-1 T-2")


@pytest.mark.parametrize(
    ("place", "name"),
    [("tasks.md", "tasks"), ("web/sprints/plan.md", "plan"), ("apps/web/specs/001-cart/tasks.md", "web-001-cart")],
)
def test_a_name_depends_only_on_the_path_within_the_checkout(write, place, name):
    assert plan_name(write(place, "")) == name


def test_a_sprint_keeps_the_name_that_it_began_with(write):
    first, second = write("specs/001-a/tasks.md", ""), write("specs/002-b/tasks.md", "")
    sprints = {"tasks": Sprint("tasks", "", str(first), "", None, "")}
    found = [find_plan(word, sprints) for word in (first, first.parent, "tasks", second)]
    assert [(it.name, it.path) for it in found] == [("tasks", first)] * 3 + [("002-b", second)]


@pytest.mark.parametrize("words", ["_Files: src/cart.py_", "_src/cart.py_", "__src/cart.py__.", "*src/cart.py*"])
def test_emphasis_is_no_part_of_a_path(write, words):
    plan = write(".kiro/specs/cart/tasks.md", f"- [ ] 1. Add a cart\n  - {words}\n  - See __tests__/a.js\n")
    assert read_ledger(plan).tasks[0].touches == ("src/cart.py", "__tests__/a.js")
