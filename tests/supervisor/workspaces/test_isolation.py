import json
import re
import subprocess
import sys
import venv

import pytest

from devspace.supervisor.config.schema import Config, GateSettings
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.workspaces.reach import require_isolation
from tests.supervisor.workspaces.places import Checks, Place, candidate

SITE = "lib/python{}.{}/site-packages".format(*sys.version_info)
FINDER = """
import importlib.util, sys
class Finder:
    def find_spec(name, *_):
        if name == "app":
            return importlib.util.spec_from_file_location(name, {!r})
sys.meta_path.append(Finder)
"""


def editable(project, folder, how="path"):
    """A virtual environment with a library, a console script, and the checkout as an editable install."""
    project.commit({"src/app/__init__.py": "", "pyproject.toml": "", ".gitignore": ".venv\n"})
    venv.create(folder, symlinks=True)
    site = folder / SITE
    (site / "library.py").touch()
    if how == "path":
        (site / "app.pth").write_text(f"{project.root}/src\n")
    elif how == "hook":
        (site / "__editable___app_finder.py").write_text(FINDER.format(f"{project.root}/src/app/__init__.py"))
        (site / "app.pth").write_text("import __editable___app_finder\n")
    elif how == "link":
        (site / "app").symlink_to(project.root / "src/app")
    (folder / "bin/runner").write_text(f"#!{folder}/bin/python\nimport library, app\n")
    (folder / "bin/runner").chmod(0o755)
    return {"VIRTUAL_ENV": str(folder), "PATH": f"{folder}/bin:{project.env['PATH']}"}


def require_right_verdicts(project, checks):
    checks.require_green(candidate(project, {"src/app/__init__.py": "sound = True\n"}))
    assert "SyntaxError" in checks.verdict(candidate(project, {"src/app/__init__.py": "def (\n"})).output


@pytest.mark.parametrize(("how", "where"), [("path", "my project/.venv"), ("hook", "env"), ("link", "env")])
def test_an_editable_install_of_the_checkout_leads_to_the_candidate(sandbox, how, where):
    project = sandbox.project("my project")
    env = editable(project, sandbox.path / where, how)
    require_right_verdicts(project, Checks(project, "runner && python -c 'import library, app'", env))
    worker = Place(project, env=env)
    found = worker.sh("python -c 'import app, os; print(os.path.realpath(app.__file__))'")
    assert found == f"{worker.tree}/src/app/__init__.py"
    assert not [name for name, value in worker.env.items() if f"{project.root}/.venv" in value]


def test_an_editable_install_in_the_users_site_leads_to_the_candidate(project, sandbox):
    project.commit({"src/app/__init__.py": ""})
    (sandbox.bin / "python3").symlink_to(sys._base_executable)
    asked = subprocess.run(["python3", "-m", "site", "--user-site"], capture_output=True, text=True)
    (site := sandbox.path / asked.stdout.strip()).mkdir(parents=True)
    (site / "app.pth").write_text(f"{project.root}/src\n")
    require_right_verdicts(project, Checks(project, "python3 -c 'import app'"))


def test_variables_lead_to_the_worktree(project, sandbox):
    (sandbox.path / "link").symlink_to(root := project.root)
    leading = {
        "PYTHONPATH": "{}/src:/opt/other",
        "NODE_PATH": "{}",
        "DATABASE_URL": "sqlite:///{}/dev.db",
        "CFLAGS": "-O2 -I{}/include",
        "NODE_OPTIONS": "--require={}/hook.js",
    }
    same = {"SIBLING": f"{root}-other/x", "URL": f"https://example.com{root}", "HOST": f"http:/{root}"}
    dropped = dict.fromkeys(("GIT_DIR", "CARGO_TARGET_DIR", "UV_PROJECT_ENVIRONMENT", "PIP_TARGET"), "/elsewhere")
    path = {"PATH": f"{sandbox.path}/link/bin:{project.env['PATH']}"}
    worker = Place(project, env={name: value.format(root) for name, value in leading.items()} | same | dropped | path)
    expected = {name: value.format(worker.tree) for name, value in leading.items()} | same
    assert {name: worker.env[name] for name in expected} == expected
    assert worker.env["PATH"].split(":")[1] == f"{worker.tree}/bin" and not dropped.keys() & worker.env.keys()


def test_each_workspace_has_its_own_compose_name_and_ports(project):
    one, other = Place(project, "T.1").env, Place(project, "T_1").env
    for name in ("COMPOSE_PROJECT_NAME", "DEVSPACE_PORT"):
        assert one[name] != other[name] and re.fullmatch("[a-z0-9][a-z0-9_-]*", one[name])
        assert Place(project, "T.1").env[name] == one[name]


def test_setup_in_a_job_has_a_port(project, sandbox):
    project.shell_agent('test "$(cat $OUT/port)" = "$DEVSPACE_PORT"')
    project.configure(setup=f"echo $DEVSPACE_PORT > {sandbox.path}/port")
    project.devspace("exec", "Look")
    assert int((sandbox.path / "port").read_text()) >= 20000


@pytest.mark.parametrize(
    ("key", "line", "mended"),
    [
        ("check", "{env}/bin/runner -q", "runner -q"),
        ("check", ". ~/env/bin/activate && runner", "runner"),
        ("check", "cd {root} && make", "cd . && make"),
        ("check", "PYTHONPATH={root}/src runner", "PYTHONPATH=src runner"),
        ("setup", "{env}/bin/python -m pip install -e .", "python -m pip install -e ."),
        ("setup", "cp -r {root}/src copy; echo >> {root}/untracked.log", None),
        ("check", "/bin/sh -c runner > /dev/null", None),
    ],
)
def test_a_line_that_names_the_checkout_or_its_environment_is_refused(project, sandbox, key, line, mended):
    editable(project, sandbox.home / "env")
    line = line.format(env=sandbox.home / "env", root=project.root)
    config = Config(gate=GateSettings(check=line)) if key == "check" else Config(setup=line)
    if mended is None:
        assert require_isolation(project.repo, config, project.env) is None
        return
    with pytest.raises(DevspaceError) as refusal:
        require_isolation(project.repo, config, project.env)
    assert refusal.value.hint.endswith(f'{key} = "{mended}"')


def test_a_check_that_needs_the_checkouts_untracked_tools_is_refused(project):
    project.commit({"package.json": "{}", "package-lock.json": "{}"})
    config = Config(gate=GateSettings(check="runner"))
    for folder, line in (("node_modules/.bin", 'install = "npm ci'), ("tools", 'copy = ["tools"]')):
        project.write(f"{folder}/runner", "#!/bin/sh\n").chmod(0o755)
        env = project.env | {"PATH": f"{project.root}/{folder}:{project.env['PATH']}"}
        with pytest.raises(DevspaceError, match="only your checkout has") as refusal:
            require_isolation(project.repo, config, env)
        assert line in refusal.value.hint
    require_isolation(project.repo, Config(gate=config.gate, copy=("tools",)), env)
    Checks(project, "runner", env, copy=("tools",)).require_green()


def test_borrowing_the_checkouts_packages_is_refused(project):
    project.commit({"package.json": "{}", "package-lock.json": "{}"})
    project.write("node_modules/dep/index.js", "")
    project.write(".venv/pyvenv.cfg", "")
    for config in (Config(copy=(".venv",)), Config(setup=f"ln -s {project.root}/node_modules .")):
        with pytest.raises(DevspaceError, match="use and change") as refusal:
            require_isolation(project.repo, config, project.env)
        assert 'install = "npm ci' in refusal.value.hint


def test_run_and_spawn_refuse_before_anything_starts(project, sandbox):
    editable(project, env := sandbox.path / "env")
    project.shell_agent("touch $OUT/spent")
    project.configure(gate={"check": f"{env}/bin/runner"})
    for command in (("run", project.ledger("- [ ] T-1 Work\n")), ("spawn", "Work")):
        assert 'check = "runner"' in project.devspace(*command, expect=2).stderr
    assert project.git("branch", "--list", "devspace/*") == "" and not (sandbox.path / "spent").exists()


def test_a_recipe_that_names_the_environment_is_refused_only_if_that_leads_to_the_checkout(project, sandbox):
    editable(project, env := sandbox.path / "env")
    project.commit({"Makefile": f"test:\n\t{env}/bin/runner\n"})
    config = Config(gate=GateSettings(check="make test"))
    with pytest.raises(DevspaceError, match="Makefile, which `check` runs"):
        require_isolation(project.repo, config, project.env)
    (env / SITE / "app.pth").unlink()
    require_isolation(project.repo, config, project.env)


def test_an_installed_copy_of_the_project_is_refused(project, sandbox):
    env = project.env | editable(project, sandbox.path / "env", how="copy")
    (record := sandbox.path / "env" / SITE / "app-1.dist-info").mkdir()
    (record / "direct_url.json").write_text(json.dumps({"url": project.root.as_uri(), "dir_info": {}}))
    with pytest.raises(DevspaceError, match="holds a copy of this project") as refusal:
        require_isolation(project.repo, Config(gate=GateSettings(check="runner")), env)
    assert 'install = "python -m pip install --no-deps -e ."' in refusal.value.hint
