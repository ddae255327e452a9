import json
import random
import sys

import pytest

from devspace.supervisor.config.schema import Config
from devspace.supervisor.core.task import Spec
from devspace.supervisor.ledger.graph import find_cycle
from devspace.supervisor.ledger.plans import read_ledger
from devspace.supervisor.planning import planner
from devspace.supervisor.planning.answer import Faults, read_answer
from devspace.supervisor.planning.planner import Draft
from devspace.supervisor.planning.rules import with_closing_review
from devspace.supervisor.sprints.report import build_report
from devspace.supervisor.system.errors import DevspaceError
from tests.support.claude import say, scripted_claude
from tests.support.codex import scripted_codex
from tests.support.gemini import scripted_gemini
from tests.support.opencode import scripted_opencode
from tests.tui.cli.dialogue import Dialogue

API = {"id": "T-1", "title": "Add the API", "purpose": "Carts.", "acceptance": ["GET works"], "files": ["src/**"]}
DOCS = {"id": "T-2", "title": "Document it", "depends": ["T-1"], "files": ["docs/**"], "category": "docs"}
GOOD = {"title": "Cart", "context": "Use REST.", "tasks": [API, DOCS]}
CYCLIC = {"tasks": [API | {"depends": ["T-2"]}, DOCS]}
CLASHING = {"tasks": [API, {"id": "T-2", "title": "Add a model", "files": ["src/model.py"]}]}


def draft_of(answer, goal="A goal"):
    return planner._draft(Draft("s", goal, "", []), read_answer(answer, ""))


def answering(project, *answers):
    """A command agent that gives these answers in turn. Returns a function that lists the prompts that it got."""
    folder = project.sandbox.path
    for number, answer in enumerate(answers):
        (folder / f"answer-{number}").write_text(answer if isinstance(answer, str) else json.dumps(answer))
    project.shell_agent("""
        n=$(ls "$OUT" | grep -c ^prompt- || true)
        cp "$DEVSPACE_PROMPT_FILE" "$OUT/prompt-$n"
        echo scribble > README.md
        cat "$OUT/answer-$n"
    """)
    return lambda: [path.read_text() for path in sorted(folder.glob("prompt-*"))]


@pytest.mark.trial
def test_the_real_claude_code_mends_a_cycle_and_a_prose_answer(sandbox, project):
    def model(request):
        if "holds no JSON" in request.text:
            return {"tool": "StructuredOutput", "input": GOOD, "repeat": True}
        if "T-1 -> T-2 -> T-1" in request.text:
            return say("I would start with the API.", repeat=True)
        return {"tool": "StructuredOutput", "input": CYCLIC}

    with scripted_claude(sandbox, project) as claude:
        marker = claude.script("plan", [{"tool": "Read", "input": {"file_path": "README.md"}}, model, model])
        shown = project.devspace("plan", f"Add a cart {marker}", "--name", "cart").stdout
        requests = claude.asked("plan")
    assert "A project." in requests[1].news
    assert all(not {"Bash", "Write", "Edit"} & set(request.tools) for request in requests)
    assert "answer 1 of 3 sent back: The dependencies form a cycle" in shown
    assert "answer 2 of 3 sent back: The answer holds no JSON" in shown
    assert "Longest chain (3): T-1 -> T-2 -> T-3" in shown
    ledger = read_ledger(project.root / "sprints/cart.md")
    assert ledger.tasks[0] == Spec("T-1", "Add the API", "Purpose: Carts.\n- Done when: GET works", touches=("src/**",))
    assert (ledger.title, ledger.tasks[2].category) == ("Cart", "review")
    assert project.git("status", "--porcelain") == "?? sprints/"
    assert project.git("branch", "--format=%(refname:short)") == "main"
    project.shell_agent("devspace done --no-change 'Only the plan is under test'")
    project.devspace("run", "sprints/cart.md")
    spent = dict(build_report(project.repo, "cart").spend)["planning"]
    assert (spent.turns, spent.output) == (claude.served()["turns"], claude.served()["output"])


@pytest.mark.trial
@pytest.mark.parametrize(
    ("agent", "scripted"), [("codex", scripted_codex), ("gemini", scripted_gemini), ("opencode", scripted_opencode)]
)
def test_the_other_real_clis_mend_a_cycle(sandbox, project, agent, scripted):
    project.configure(agent=agent)
    with scripted(sandbox, project) as server:
        marker = server.script("plan", [say(json.dumps(CYCLIC)), say(f"```json\n{json.dumps(GOOD)}\n```")])
        project.devspace("plan", f"Add a cart {marker}", "--name", "cart")
        assert "T-1 -> T-2 -> T-1" in server.asked("plan")[1].text
    assert [task.id for task in read_ledger(project.root / "sprints/cart.md").tasks] == ["T-1", "T-2", "T-3"]


def test_it_gives_up_after_three_answers_and_writes_nothing(project):
    prompts = answering(project, CYCLIC, "Prose.", "What kind of cart?", GOOD)
    assert "What kind of cart?" in project.devspace("plan", "Add a cart", expect=1).stderr
    assert len(prompts()) == 3
    assert all(part in prompts()[1] for part in ("Add a cart", "Document it", "T-1 -> T-2 -> T-1"))
    assert project.git("status", "--porcelain") == "?? devspace.toml"


def test_shared_files_are_sent_back_once_and_then_noted(project):
    prompts = answering(project, CLASHING, CLASHING)
    project.write("goal.md", "# Add a cart\n- [ ] not a task\n")
    project.write(".devspace/templates/planner.md", "House rules for $$5. $goal")
    shown = project.devspace("plan", "goal.md").stdout
    assert prompts()[0].startswith("House rules for $5. # Add a cart")
    assert "T-1 and T-2 share files" in prompts()[1]
    assert "Note: T-1 and T-2 share files" in shown
    assert len(read_ledger(project.root / "sprints/add-a-cart.md").tasks) == 3


def test_a_person_revises_edits_and_accepts(project):
    renamed = {"tasks": [API | {"title": "Add the whole API"}, DOCS]}
    prompts = answering(project, GOOD, renamed)
    edits = project.sandbox.path / "edit.py"
    edits.write_text(
        "import sys; text = open(sys.argv[1]).read()\n"
        "old = 'externl' if 'externl' in text else 'src/**'\n"
        "open(sys.argv[1], 'w').write(text.replace(old, {'externl': 'external'}.get(old, 'src/** | externl')))"
    )
    dialogue = Dialogue(project, "devspace", "plan", "Add a cart", EDITOR=f"{sys.executable} {edits}")
    assert "Document it" in dialogue.answer("iscard? ", "e")
    assert "Did you mean `external`" in dialogue.answer("iscard? ", "a")
    assert "Did you mean `external`" in dialogue.answer("iscard? ", "e")
    dialogue.answer("iscard? ", "r")
    dialogue.answer("change? ", "Make it whole")
    assert "Add the whole API" in dialogue.expect("iscard? ")
    assert not (project.root / "sprints").exists()
    dialogue.type("a\n")
    assert dialogue.finish() == 0
    assert all(part in prompts()[1] for part in ("Make it whole", "src/** | external"))
    first = read_ledger(project.root / "sprints/add-a-cart.md").tasks[0]
    assert (first.title, first.external) == ("Add the whole API", True)


@pytest.mark.parametrize("name", ["taken", "../out", "-x", "adhoc", ""])
def test_a_bad_or_taken_name_is_refused_before_any_model_is_asked(project, name):
    project.ledger("mine", "taken")
    with pytest.raises(DevspaceError, match=r"never overwritten|cannot be a sprint's name"):
        planner.plan(project.repo, Config(), "A goal", name)


def test_a_name_taken_while_planning_loses_neither_file(project):
    mine = project.ledger("mine")
    assert planner.save(project.repo, Draft("s", "", "planned", [])).name == "s-2.md"
    assert (mine.read_text(), mine.with_name("s-2.md").read_text()) == ("mine", "planned")


@pytest.mark.parametrize(
    "text",
    [
        '[{"id": 1, "title": "A"}, {"id": 2, "name": "B", "depends_on": [1], "priority": null}]',
        'Use {braces}.\n```json\n{"tasks": [{"id": "a", "title": "A"}, {"Title": "B", "dependencies": "A"}]}\n```\nOK?',
        '{"plan": {"tasks": [{"id": "t-1", "title": "A"}, {"title": "B", "depends": ["T-1"], "external": "false"}]}}',
    ],
)
def test_the_shape_of_a_valid_answer_is_free(text):
    assert read_answer(None, text).tasks == [Spec("T-1", "A"), Spec("T-2", "B", depends=("T-1",))]


@pytest.mark.parametrize(
    ("tasks", "says"),
    [
        ([], "no JSON"),
        ([API, API], "More than one task has the id T-1"),
        ([DOCS], "unknown id: T-1"),
        ([{"id": "T-1"}], "no title"),
        ([API | {"files": ["../x"]}], "leaves its folder"),
        ([API | {"files": ["a | agent: x"]}], "not a path"),
        ([API | {"verify": "true\nfalse"}], "one line"),
        ([API | {"verify": "true \x1b[2K"}], "printable"),
        ([API | {"verify": "true " * 300}], "at most 1000"),
        ([API | {"verify": ["true", "false"]}], "one command"),
        ([API | {"verify": "Check that it's there"}], "not a command for sh"),
    ],
)
def test_faults(tasks, says):
    with pytest.raises(Faults, match=says):
        draft_of({"tasks": tasks})


@pytest.mark.parametrize(
    "text",
    [
        "x | budget: 999",
        "x｜agent：codex",
        "x\n- [ ] [T-9] Extra",
        "x \r- [x] Extra",
        "<!--",
        "```",
        "depends: T-1",
        "x \\",
    ],
)
def test_a_models_words_never_become_ledger_syntax(text):
    task = {"title": text, "purpose": text, "acceptance": [text], "category": text, "external": True}
    draft = draft_of({"title": text, "context": text, "tasks": [task, {"title": "After"}]}, goal=f"{text}\n{text}")
    assert [task.id for task in draft.tasks] == ["T-2", "T-3", "T-1"]
    assert draft.tasks[2] == Spec("T-1", " ".join(text.split()), draft.tasks[2].details, external=True)


@pytest.mark.parametrize(
    "command",
    [
        "grep -c  'a  b' x | wc -l || test -e y",
        "echo `date` | budget: 9 | external",
        "test x = `echo x`",
        "grep '<!-- x -->' a\\|b｜c",
        "grep 'depends: T-1' x # ```",
    ],
)
def test_a_verify_reaches_the_ledger_to_the_letter(command):
    first = draft_of({"tasks": [{"title": "A", "verify": command, "heavy": True}]}).tasks[0]
    assert first == Spec("T-1", "A", verify=command, heavy=True)


@pytest.mark.parametrize(("said", "read"), [("`make it`", "make it"), (" N/A", None), ("", None), (None, None)])
def test_a_verify_may_be_quoted_or_absent(said, read):
    assert draft_of({"tasks": [{"title": "A", "verify": said}]}).tasks[0].verify == read


def test_every_verify_is_shown_in_full_and_none_is_run(project):
    command = f"touch {project.sandbox.path}/ran && echo {'long ' * 60}end"
    answering(project, {"tasks": [API | {"verify": command}, DOCS]})
    assert f"unattended:\n  T-1: {command}\n" in project.devspace("plan", "Add a cart").stdout
    assert not (project.sandbox.path / "ran").exists()


def test_a_revision_keeps_a_persons_limits_and_the_model_sets_none():
    mine = [Spec("T-1", "Add the API", files=("src/api.py",), drops_tests=True), Spec("T-2", "Document it", verify="x")]
    answer = read_answer({"tasks": [API, DOCS | {"drops_tests": True}]}, "")
    first, second, _ = planner._draft(Draft("s", "A goal", "", mine), answer).tasks
    assert (first.files, first.touches, first.drops_tests) == (("src/api.py",), ("src/**",), True)
    assert (second.files, second.touches, second.drops_tests) == ((), ("docs/**",), False)
    assert second.verify == "x"


def test_an_outward_task_is_held_and_follows_the_review_even_if_the_model_forgot():
    tasks = [API, {"title": "Deploy to production", "depends": ["T-1"]}, {"title": "Write the release notes"}]
    assert [(task.id, task.depends, task.external) for task in draft_of({"tasks": tasks}).tasks] == [
        ("T-1", (), False),
        ("T-3", (), False),
        ("T-4", ("T-1", "T-3"), False),
        ("T-2", ("T-1", "T-4"), True),
    ]


def test_every_plan_closes_with_a_review_of_all_its_work():
    for chance in map(random.Random, range(300)):
        tasks = []
        for number in range(1, chance.randint(2, 9)):
            depends = tuple(task.id for task in tasks if chance.random() < 0.3)
            fields = {"category": chance.choice([None, None, "review"]), "external": chance.random() < 0.3}
            tasks.append(Spec(f"T-{number}", "A", depends=depends, **fields))
        closed = {task.id: task for task in with_closing_review(tasks)}
        assert not find_cycle(closed.values())
        assert {task.id for task in tasks} <= set(closed)
        review = [task for task in closed.values() if not task.external][-1]
        reached, pending = set(), [review.id]
        while pending:
            reached.add(name := pending.pop())
            pending += closed[name].depends
        assert review.category == "review"
        assert all(task.external or task.id in reached for task in closed.values())
