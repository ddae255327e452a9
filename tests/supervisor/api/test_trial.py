import json
import subprocess
import tomllib

import pytest

from tests.supervisor.gate.rig import script
from tests.supervisor.gate.strict import COMMIT_MSG
from tests.support.sandbox import ROOT

FILES = {"app.py": "VALUE = 1\n", "test_app.py": "import app\nassert app.VALUE == 1\n"}
UV = ROOT / ".tools/managers/python/bin/uv"


def tried(project, expect=0, **options):
    findings = json.loads(project.devspace("doctor", "--try", "--json", expect=expect, **options).stdout)
    return "\n".join(f"{one['level']}: {one['text']} {one['fix']}" for one in findings)


@pytest.fixture
def project(sandbox):
    project = sandbox.project(files=FILES)
    project.shell_agent("true")
    return project


def initialise(project):
    """With what `init` proposes, and an agent that needs no login."""
    project.devspace("init")
    project.config = tomllib.loads((project.root / "devspace.toml").read_text())
    project.shell_agent("true")


def test_each_step_is_shown_and_nothing_is_left(project):
    project.configure(install="touch one", setup="test -e one", gate={"check": "python3 test_app.py"})
    looks = ("status --porcelain --ignored", "for-each-ref", "worktree list")
    before = [project.git(*look.split()) for look in looks]
    shown = project.devspace("doctor", "--try").stdout
    parts = ("install: touch one", "install passed in", "setup passed", "check passed", "red with 1 Python file")
    assert [shown.index(part) for part in parts] == sorted(shown.index(part) for part in parts)
    assert [project.git(*look.split()) for look in looks] == before
    assert not (project.repo.data_dir / "trial").exists() and not project.supervisor()


@pytest.mark.parametrize("check", ["true", "python3 test_app.py | cat", "python3 -m py_compile test_app.py"])
def test_a_check_that_stays_green_is_a_problem(project, check):
    project.configure(gate={"check": check})
    assert "problem: The check stays green" in tried(project, 2)


def test_a_build_that_fails_does_not_stand_in_for_the_check(project):
    project.configure(setup="python3 app.py", gate={"check": "true"})
    assert "problem: The check stays green" in tried(project, 2)


def test_an_install_that_fails_does_not_stand_in_for_the_check(project):
    project.configure(install="python3 -Bc 'import app' && touch installed", gate={"check": "true"})
    assert "problem: The check stays green" in tried(project, 2)


def test_an_install_that_runs_again_for_the_source_is_what_stops_it(project):
    project.configure(install="python3 -Bc 'import app' && mkdir dist && touch dist/app", gate={"check": "true"})
    assert "note: install fails" in tried(project)


def test_a_second_language_that_goes_unchecked_is_a_warning(project):
    project.commit({"more.py": "", "web/app.js": ""})
    project.configure(gate={"check": "python3 test_app.py"})
    assert "warning: The check stays green with 1 JavaScript" in tried(project)


def test_a_failure_shows_its_output_and_what_the_workspace_lacks(project):
    project.write("new.py", "")
    project.configure(gate={"check": "python3 -c 'import new'"})
    found = tried(project, 2)
    assert all(part in found for part in ("problem: check failed", "No module named 'new'", "uncommitted"))


def test_with_no_check_or_no_repository(project):
    assert "no check to try" in tried(project, 2)
    assert tried(project, 2, cwd=project.sandbox.home).count("not in a git repository") == 1


def test_only_the_project_in_a_subfolder_is_broken(project):
    project.commit({f"api/{name}": text for name, text in FILES.items()})
    project.configure(gate={"check": "python3 test_app.py"})
    (project.root / "devspace.toml").rename(project.root / "api/devspace.toml")
    assert "red with 1 Python file" in tried(project, cwd=project.root / "api")


def test_npm_tests_that_need_a_build_pass_as_proposed(sandbox):
    scripts = {"build": "cp -R src dist", "test": "node test.js"}
    sandbox.env |= {f"npm_config_{name}": "false" for name in ("audit", "fund", "update_notifier")}
    files = {"package.json": json.dumps({"scripts": scripts}), "src/a.js": "", "test.js": "require('./dist/a.js')"}
    project = sandbox.project(files=files)
    initialise(project)
    assert "check turns red" in tried(project)
    project.configure(setup="")
    assert "suggest: npm run build" in tried(project, 2)


@pytest.mark.trial
def test_a_task_that_bumps_the_version_of_a_uv_project_without_its_lock_goes_back(sandbox):
    (sandbox.bin / "uv").symlink_to(UV)
    sandbox.env["UV_OFFLINE"] = "1"
    manifest = '[project]\nname = "a"\nversion = "1"\nrequires-python = ">=3.11"\n[dependency-groups]\ndev = []\n'
    files = {"pyproject.toml": manifest, "Makefile": "test:\n\tpython test_app.py\n", **FILES}
    project = sandbox.project(files=files)
    subprocess.run(["uv", "lock"], cwd=project.root, env=project.env, check=True)
    project.commit({"uv.lock": (project.root / "uv.lock").read_text()})
    initialise(project)
    project.configure(gate=project.config["gate"] | {"attempts": 1})
    project.shell_agent("""
        case $DEVSPACE_TASK in
        STALE-1) sed -i.old 's/"1"/"2"/' pyproject.toml && rm pyproject.toml.old ;;
        *) echo more >notes.md ;;
        esac
    """)
    project.ledger("- [ ] [STALE-1] Bump the version\n- [ ] [SOUND-1] Write notes\n")
    project.devspace("run", "sprints/s.md", expect=1)
    assert project.landed() == ["s/SOUND-1"]
    assert "uv sync --locked" in project.task("STALE-1").reason


def test_a_hook_that_refuses_the_subject_is_found_with_the_line_to_add(project):
    script(project.repo.common / "hooks/commit-msg", COMMIT_MSG)
    project.configure(gate={"check": "python3 test_app.py"})
    said = tried(project, expect=2)
    assert "problem: The project's commit-msg hook refused 'T-1: " in said and 'message = "$type: $summary"' in said
    project.configure(gate={"check": "python3 test_app.py", "message": "$type: $summary"})
    assert "ok: the commit-msg hook accepts" in tried(project)
