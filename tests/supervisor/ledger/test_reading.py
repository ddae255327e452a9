import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from devspace.supervisor.core.task import Spec
from devspace.supervisor.ledger.graph import chain_lengths, critical_path, levels
from devspace.supervisor.ledger.markdown import parse_ledger
from devspace.supervisor.ledger.model import LedgerError
from devspace.supervisor.ledger.plans import read_ledger
from devspace.supervisor.system.errors import DevspaceError
from tests.support.sandbox import DEVSPACE

SAMPLE = """\
# Checkout redesign
Free text.

- [x] [T-100] Survey
- [ ] [T-101] Add the cart API | depends: T-100 | files: src/cart/** | priority: high
  Details,

    indented.
  - [ ] a criterion
## Later
More prose.
- [ ] [T-102] Tests | depends: T-101 | agent: codex | category: test | model: o4 | budget: $2.5 | timeout: 1h30m |heavy
- [ ] [T-103] Announce | depends: T-101, T-102 | external
"""
FIRST = "- [ ] [T-1] First\n"


def parse(text):
    return parse_ledger(text, Path("sprints/s.md"))


def test_every_part_of_the_format():
    ledger = parse(SAMPLE)
    assert (ledger.name, ledger.title) == ("s", "Checkout redesign")
    assert ledger.context == "Free text.\n\n## Later\nMore prose."
    details = "Details,\n\n  indented.\n- [ ] a criterion"
    tests = Spec("T-102", "Tests", depends=("T-101",), agent="codex", category="test", model="o4", heavy=True)
    assert ledger.tasks == [
        Spec("T-100", "Survey", done=True),
        Spec("T-101", "Add the cart API", details, depends=("T-100",), files=("src/cart/**",), priority=1),
        replace(tests, budget=2.5, timeout=5400),
        Spec("T-103", "Announce", depends=("T-101", "T-102"), external=True),
    ]


@pytest.mark.parametrize(
    "line",
    [
        "* [ ] [T-2] Ship | depends: T-1 | external",
        "+ [ ] [t-2] Ship | Depends: t-1 | EXTERNAL",
        "12. [ ] [T-2] Ship|depends:T-1|external",
        "2) [ ] **[T-2]** Ship | **depends:** [T-1] | external: yes |",
        "-[] T-2: Ship | depends on: T-1 | external <!-- ask first -->",
        "\t- [\u00a0]\u00a0[T-2] Ship\u00a0|\u00a0depends:\u00a0T-1 | external",
        "・［　］［Ｔ－２］Ship｜依存：Ｔ－１、T-1，｜外部",
        "[ ] [T–2] Ship | depends: T–1 | external",
    ],
)
def test_a_task_as_people_type_it(line):
    assert parse(FIRST + line).tasks[1] == Spec("T-2", "Ship", depends=("T-1",), external=True)


@pytest.mark.parametrize("field", ["category: External", "分類：外部", "category: 外部"])
def test_the_external_category(field):
    assert parse(f"- [ ] Ship | {field}").tasks[0].external


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp932", "euc_jp"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_file_as_editors_save_it(tmp_path, encoding, ending):
    text = SAMPLE + "- [ ] [T-104] Publish | 外部\n"
    (tmp_path / "s.md").write_bytes(text.replace("\n", ending).encode(encoding))
    assert read_ledger(tmp_path / "s.md") == parse(text)


@pytest.mark.parametrize("title", ["Don’t crash", "Größe ändern", "Café", "“Quoted” – dash…"])
def test_windows_1252(tmp_path, title):
    (tmp_path / "s.md").write_bytes(f"{SAMPLE}- [ ] {title}\n".encode("cp1252"))
    assert read_ledger(tmp_path / "s.md").tasks[-1].title == title


@pytest.mark.parametrize("word", ["故敛辣雌", "Vaë Räsä-Ruçtölô", "a\u00a0b\u200bc", "🎉"])
def test_utf8_with_a_few_rare_characters_is_not_taken_for_something_else(tmp_path, word):
    (tmp_path / "s.md").write_text(f"{SAMPLE}- [ ] {word}\n")
    assert read_ledger(tmp_path / "s.md").tasks[-1].title == word


@pytest.mark.parametrize(
    "title",
    [
        "Support a | b in filters",
        "Pipe cat | head | wc -l",
        "Return string|null: never undefined",
        "Document `x | depends: T-9 | external`",
        "Split public | internal",
        "Compare | file names are kept",
        "Link | https://example.com/a",
        "[docs] Fix the guide",
        "[The guide](https://example.com) is stale",
        "Support ASCII | UTF-8",
        "Call the external API",
        "A\u2028line\x0cwith odd breaks",
    ],
)
def test_titles_that_only_look_like_syntax(title):
    task = parse(f"{FIRST}- [ ] {title} | depends: T-1").tasks[1]
    assert task == Spec("T-2", title, depends=("T-1",))


def test_an_escaped_bar_is_text():
    assert parse(r"- [ ] Choose light \| heavy").tasks == [Spec("T-1", "Choose light | heavy")]


@pytest.mark.parametrize(
    ("value", "patterns"),
    [
        ("a.py，b/、 ./c/**", ("a.py", "b/", "c/**")),
        ("a.py b.py", ("a.py", "b.py")),
        ("My Notes/a.md, `x, y.md`", ("My Notes/a.md", "x, y.md")),
        (r"src\{a,b}.py, /app/[id]/x", ("src/{a,b}.py", "app/[id]/x")),
    ],
)
def test_lists_of_files(value, patterns):
    assert parse(f"- [ ] A | files: {value}").tasks[0].files == patterns


def test_examples_are_not_tasks():
    example = "- [ ] [T-9] Example"
    text = f"```md\n{example}\n```\n~~~\n{example}\n~~~\n<!--\n{example}\n-->\n> {example}\n\n    {example}\n\n"
    ledger = parse(f"{text}{FIRST}  ```\n  {example}\n  ```\n[1] A footnote\n- [x](link)\n- [ ] \n")
    assert ledger.tasks == [Spec("T-1", "First", f"```\n{example}\n```")]


def test_a_fence_lined_up_under_the_title_is_still_a_fence():
    text = f"{FIRST}      ```\n      - [ ] [T-9] Example\n      ```\n      - [ ] [T-2] Real"
    assert [task.id for task in parse(text).tasks] == ["T-1", "T-2"]


def test_nested_items_are_tasks_only_with_an_id_or_a_field():
    text = (
        "- Phase\n  - [ ] One\n    - [ ] criterion\n    - [ ] [T-7] Two\n      its detail\n    - [ ] Three | external"
    )
    assert parse(text).tasks == [
        Spec("T-8", "One", "- [ ] criterion"),
        Spec("T-7", "Two", "its detail"),
        Spec("T-9", "Three", external=True),
    ]


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("- [ ] [T-2] B | depend: T-1", "Did you mean `depends"),
        ("- [ ] [T-2] B | depends T-1", "Did you mean `depends"),
        ("- [ ] [T-2] B | once T-1 has landed", "Did you mean `depends"),
        ("- [ ] [T-2] B | after T-1", "Did you mean `depends"),
        ("- [ ] [T-2] B | blocked by: T-1", "Did you mean `depends"),
        ("- [ ] [T-2] B｜依存 T-1", "Did you mean"),
        ("- [ ] [T-2] B | externl", "Did you mean `external`"),
        ("- [ ] [T-2] B|extrenal", "Did you mean `external`"),
        ("- [ ] [T-2] B | external (ask me first)", "Did you mean `external`"),
        ("- [ ] [T-2] B | hevy", "Did you mean `heavy`"),
        ("- [ ] [T-2] B | category: externl", "meant to be external"),
        ("- [ ] [T-2] B | category: docs, external", "meant to be external"),
        ("- [ ] [T-2] B | owner: me", "no field 'owner'"),
        ("- [ ] [T-2] B | heavy | soon", "'soon' is not a field"),
        ("- [ ] [T-2] B depends: T-1", "run into the title"),
        ("- [ ] [T-2] B (external)", "run into the title"),
        ("- [ ] [T-2] B | files: a.py depends: T-1", "run into the field"),
        ("- [ ] [T-2] B | files: a.py external", "run into the files"),
        ("- [ ] [T-2] B | depends: T-1 external", "not a task id"),
        ("  depends: T-1", "own line"),
        ("  | external", "own line"),
        ("- [ ] [T-2] B | priority: urgent", "not a priority"),
        ("- [ ] [T-2] B | budget: 1,5", "not a budget"),
        ("- [ ] [T-2] B | budget: nan", "not a budget"),
        ("- [ ] [T-2] B | timeout: 30", "Give the unit"),
        ("- [ ] [T-2] B | model: --yolo", "not a name"),
        ("- [ ] [T-2] B | files: ../x", "leaves its folder"),
        ("- [ ] [T-2] B | files: " + "{a,b}" * 30, "alternatives"),
        ("- [ ] [T-2] B | external | external: no", "given twice"),
        ("- [ ] [T2] B", "[T2] is not a task id"),
        ("- [ ] [T-] B", "not a task id"),
        ("- [ ] [T-2 B", "not a task id"),
        ("- [ ] [../x] B", "not a task id"),
        ("- [ ] [T-2]", "no title"),
        ("- [~] [T-2] B", "not a checkbox"),
        ("- [T-2] B", "no checkbox"),
        ("- [ ] [t-1] B", "T-1 is a duplicate: line 1"),
        ("- [ ] [T-2] B | depends: T-9", "T-9 is unknown"),
        ("- [ ] B | depends: T-2", "T-2 is unknown"),
        ("- [ ] [T-2] B | depends: T-2", "T-2 -> T-2"),
        ("```\n- [ ] [T-2] B", "code fence hides"),
        ("<!--\n- [ ] [T-2] B", "comment hides"),
        ("- [ ] " + "x" * 10_001, "more than 10000"),
    ],
    ids=lambda value: value[:50],
)
def test_a_slip_is_refused_with_its_line(line, says):
    with pytest.raises(LedgerError, match=r"^sprints/s\.md, line 2: ") as refusal:
        parse(FIRST + line)
    assert says in str(refusal.value)


def test_a_cycle_is_printed_in_the_order_of_its_dependencies():
    text = "- [ ] [T-1] A | depends: T-2\n- [ ] [T-2] B | depends: T-3\n- [ ] [T-3] C | depends: T-1\n"
    with pytest.raises(LedgerError, match=r"line 1: .*T-1 -> T-2 -> T-3 -> T-1"):
        parse(text)


def test_a_file_caught_empty_in_mid_save_is_an_error():
    with pytest.raises(DevspaceError, match="has no tasks"):
        parse("")


def test_a_chain_of_five_thousand():
    tasks = parse(FIRST + "".join(f"- [ ] [T-{n}] Step | depends: T-{n - 1}\n" for n in range(2, 5001))).tasks
    assert critical_path(tasks) == [task.id for task in tasks]
    assert chain_lengths(tasks)["T-1"] == len(levels(tasks)) == 5000


def test_tasks_lists_without_writing_or_starting(project):
    path = project.ledger(SAMPLE + "- [ ] Plain \x1b[2Jone\n")
    before = path.read_bytes()
    listed = [(task["id"], task["done"], task["depends"], task["external"]) for task in project.json("tasks", path)]
    assert listed[::3] == [("T-100", True, [], False), ("T-103", False, ["T-101", "T-102"], True)]
    table = project.devspace("tasks", path, cwd=project.sandbox.home).stdout
    assert "Longest chain (3): T-101 -> T-102 -> T-103" in table
    assert "T-104  Plain one" in table
    assert path.read_bytes() == before
    assert not project.repo.state_dir.exists()


def test_tasks_refuses_an_unknown_agent_and_a_missing_file(project):
    path = project.ledger(FIRST + "- [ ] B | agent: codx")
    assert "line 2: there is no agent called 'codx'" in project.devspace("tasks", path, expect=2).stderr
    assert "nope.md cannot be read" in project.devspace("tasks", "nope.md", expect=2).stderr


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces this cap")
def test_a_ledger_of_14_mb_is_refused_within_a_gigabyte_of_memory(project):
    path = project.ledger("".join(f"- [ ] [T-{n}] {'Word ' * 14}\n" for n in range(160_000)))
    capped = ["sh", "-c", 'ulimit -v 1048576 && exec "$@"', "sh", DEVSPACE, "tasks", path]
    done = subprocess.run(capped, cwd=project.root, env=project.env, capture_output=True, text=True)
    assert done.returncode == 2 and "limit of 20,000 tasks" in done.stderr
