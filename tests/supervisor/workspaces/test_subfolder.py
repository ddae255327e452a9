"""A project whose devspace.toml and sprints/ are in apps/web."""

import json

import pytest

from tests.support.claude import bash, finish, scripted_claude
from tests.support.trials import first_then_trials

CHECK = "test -f web.txt && test ! -e broken"


@pytest.fixture
def project(sandbox):
    return sandbox.project(files={"top.txt": "top\n", "apps/web/web.txt": "web\n", "apps/web/src/a.txt": "a\n"})


def settle(project, **settings):
    """Move what has been configured into apps/web and commit it. Returns that folder."""
    project.configure(**{"gate": {"check": CHECK, "attempts": 1}} | settings)
    (project.root / "devspace.toml").rename(project.root / "apps/web/devspace.toml")
    project.git("add", "apps/web/devspace.toml")
    project.commit({})
    return project.root / "apps/web"


def ledger(project, text):
    return project.write("apps/web/sprints/s.md", text)


def changed(project, branch):
    return project.git("diff", "--name-only", "main", branch).split()


@pytest.mark.parametrize("where", first_then_trials("apps/web", "apps/web/src", "."))
def test_a_sprint_runs_and_ships_under_the_rules_beside_its_ledger(project, where):
    project.shell_agent("test -f set-up.log; case $DEVSPACE_TASK in T-1) touch sound ;; *) touch broken ;; esac")
    project.commit({".gitignore": "*.log\n"})
    web, cwd = settle(project, setup="touch set-up.log"), project.root / where
    path = ledger(project, "- [ ] T-1 Sound | files: apps/web/sound\n- [ ] T-2 Broken\n")
    project.devspace("run", path, cwd=cwd, expect=1)
    assert (project.landed(), changed(project, "sprint/s")) == (["s/T-1"], ["apps/web/sound"])
    assert CHECK in project.task("T-2").reason
    path.write_text(path.read_text().replace("- [ ] T-2 Broken\n", ""))
    project.devspace("ship", path, cwd=cwd)
    assert (web / "sound").exists() and "[x]" in project.git("show", "main:apps/web/sprints/s.md")


def test_spawn_and_exec_work_in_the_subfolder(project):
    project.shell_agent("cat web.txt; touch made")
    web = settle(project)
    project.devspace("spawn", "Make it", cwd=web)
    (task,) = project.overview().tasks
    project.wait(task.id, "landed")
    assert changed(project, project.overview().sprints[task.sprint].target) == ["apps/web/made"]
    result = json.loads(project.devspace("exec", "--output-format=json", "Make it", cwd=web).stdout)
    assert (result["result"], changed(project, result["branch"])) == ("web", ["apps/web/made"])


def test_copy_names_files_beside_the_configuration_and_from_the_top(project):
    for name in (".env", "apps/web/.env", "apps/api/.env"):
        project.write(name, "KEY=1")
    present = "test -f .env && test -f ../../.env && test ! -e ../api"
    project.shell_agent(f"{present} || exit 1; touch made")
    web = settle(project, copy=[".env"], gate={"check": present, "attempts": 1})
    project.devspace("run", ledger(project, "- [ ] T-1 Make it\n"), cwd=web)
    assert changed(project, "sprint/s") == ["apps/web/made"]


def test_the_planner_reads_and_writes_in_the_subfolder(project):
    project.shell_agent("""test -f web.txt; echo '{"tasks": [{"id": "T-1", "title": "Do it"}]}'""")
    web = settle(project)
    project.devspace("plan", "A goal", "--name", "s", cwd=web)
    assert "Do it" in (web / "sprints/s.md").read_text()
    assert not (project.root / "sprints").exists()


def test_e2e_has_the_subfolders_settings_in_a_worker_and_in_the_check(project):
    e2e = f"cd ../..; devspace e2e -- sh -c 'test -s {project.root}/apps/web/e2e.pid'"
    project.shell_agent(f"touch made; {e2e}")
    web = settle(project, e2e={"pid_file": "e2e.pid"}, gate={"check": e2e, "attempts": 1})
    project.devspace("run", ledger(project, "- [ ] T-1 Test it\n"), cwd=web)
    assert changed(project, "sprint/s") == ["apps/web/made"]


def test_a_ledger_at_the_top_keeps_the_tops_rules_when_run_from_the_subfolder(project):
    project.shell_agent("touch made")
    web = settle(project)
    project.configure(gate={"check": "test -f top.txt"})
    project.devspace("run", project.ledger("- [ ] T-1 Make it\n"), cwd=web)
    assert changed(project, "sprint/s") == ["made"]


def test_a_worker_cannot_loosen_the_subfolders_check(project):
    project.shell_agent("echo > devspace.toml; touch made")
    web = settle(project)
    project.devspace("run", ledger(project, "- [ ] T-1 Loosen it\n"), cwd=web, expect=None)
    assert project.landed() == []
    assert "apps/web/devspace.toml" in project.task("T-1").reason


@pytest.mark.trial
def test_the_real_claude_code_starts_there_trusted_and_with_every_level_of_instructions(sandbox, project):
    project.commit({"CLAUDE.md": "Top rule.\n", "apps/web/CLAUDE.md": "Web rule.\n", ".gitignore": "*.local.md\n"})
    project.write("apps/web/CLAUDE.local.md", "Private rule.\n")
    with scripted_claude(sandbox, project) as claude:
        marker = claude.script("a", [bash("cp web.txt made"), *finish()])
        web = settle(project, permissions="unattended")
        assert "does not trust" not in project.devspace("doctor", cwd=web).stdout
        project.devspace("run", ledger(project, f"- [ ] T-1 Copy it\n  {marker}\n"), cwd=web)
        told = claude.asked("a")[0].text
    assert [told.count(text) for text in ("Top rule.", "Web rule.", "Private rule.", "How to finish")] == [1] * 4
    assert changed(project, "sprint/s") == ["apps/web/made"]
