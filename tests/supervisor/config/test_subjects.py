import pytest

from devspace.supervisor.config.detection.proposal import propose, write_config
from devspace.supervisor.config.loading import load_config
from devspace.supervisor.config.subjects import chore_subject, task_subject
from devspace.supervisor.system.errors import DevspaceError

CONVENTIONAL = "$type: $summary"


@pytest.mark.parametrize(
    ("template", "title", "category", "subject"),
    [
        (None, "Add it", None, "T-1: Add it"),
        ("$title", "Pay $id.", None, "Pay $id."),
        ("[$id] ${sprint}s $$", "Add it", None, "[T-1] carts $"),
        (CONVENTIONAL, "Add the API.", None, "feat: add the API"),
        (CONVENTIONAL, "GitHub login", "Test", "test: GitHub login"),
        (CONVENTIONAL, "Repair\nit", None, "fix: repair it"),
        (CONVENTIONAL, "perf(db)!: Drop it", "docs", "perf(db)!: drop it"),
        ("$title ($id)", "long " * 30, None, f"{' '.join(['long'] * 13)}… (T-1)"),
        ("$title", "字" * 100, None, "字" * 71 + "…"),
    ],
)
def test_a_tasks_subject(template, title, category, subject):
    assert task_subject(template, "cart", "T-1", title, category) == subject


def test_a_commit_that_is_no_tasks_is_never_a_feature():
    assert chore_subject("feat($sprint): $summary", "cart", "Tick it") == "chore(cart): tick it"
    assert chore_subject(CONVENTIONAL, "cart", 'Revert "Add it"') == 'revert: revert "Add it"'
    assert chore_subject(None, "cart", "Tick it") == "Tick it"


@pytest.mark.parametrize(("template", "says"), [("$titel", "titel"), ("costs $5", "begins no name"), ("a\nb", "line")])
def test_a_faulty_template_is_refused(project, template, says):
    project.configure(gate={"message": template})
    with pytest.raises(DevspaceError, match=f"gate.message.*{says}"):
        load_config(project.root)


@pytest.mark.parametrize(
    ("history", "squash", "message"),
    [
        (["feat: a", "fix(db)!: b", "Oops"], True, CONVENTIONAL),
        (["feat: a", "chore: b", "merge"], False, CONVENTIONAL),
        (["Add a (#1)", "Add b (#2)"], True, "$title"),
        (["[AB-1] Add a", "[AB-2] Add b"], True, "[$id] $title"),
        (["AB-1: Add a", "AB-2 Add b"], True, None),
        (["T-1: a\n\nDevspace-Task: s/T-1"] * 3, False, None),
        (["commitlint.config.mjs"], False, CONVENTIONAL),
    ],
)
def test_init_proposes_what_the_history_shows(project, history, squash, message):
    for subject in history:
        if subject == "merge":
            project.git(
                "merge", "-q", "--no-ff", project.git("commit-tree", "-p", "HEAD", "-m", "fix: c", "HEAD^{tree}")
            )
        else:
            project.commit({subject: ""} if subject.startswith("commitlint") else {}, subject)
    write_config(project.root, propose(project.repo), None)
    gate = load_config(project.root).gate
    assert (gate.squash, gate.message) == (squash, message)
