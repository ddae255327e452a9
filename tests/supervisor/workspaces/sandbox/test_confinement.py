"""When a sandbox is due, what it shows, and what is said when it is in the way."""

import os
import subprocess

import pytest

from devspace.supervisor.agents.registry import sandbox_is_due
from devspace.supervisor.api.doctor import examine
from devspace.supervisor.config.loading import config_of
from devspace.supervisor.config.schema import Config, SandboxSettings
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.folder import WorkerFolder
from devspace.supervisor.workers.agents import checks_confined
from devspace.supervisor.workspaces.sandbox import bubblewrap, confinement
from devspace.supervisor.workspaces.sandbox.hints import with_advice
from devspace.supervisor.workspaces.workspace import Workspace
from tests.supervisor.workspaces.places import Checks, Place
from tests.support.in_process import InProcess


def program(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


def confined(project, **settings):
    folder = WorkerFolder(project.repo.data_dir / "workers/s/T-1")
    folder.worktree.mkdir(parents=True, exist_ok=True)
    Workspace(project.repo, folder, Config(sandbox=SandboxSettings(**settings))).confine(True, project.env)
    return folder


def output(project, folder, script):
    argv, environment = confinement.wrap(folder, ["sh", "-c", f"exec 2>&1; {script}"], folder.worktree, project.env)
    return subprocess.run(argv, env=environment, capture_output=True, text=True).stdout


@pytest.mark.parametrize(
    ("settings", "agent", "from_github", "due"),
    [
        ({}, "claude", False, False),
        ({}, "script", True, True),
        ({"permissions": "unattended"}, "claude", False, True),
        ({"permissions": "unattended"}, "variant", False, True),
        ({"permissions": "unattended"}, "script", False, False),
        ({"sandbox": {"mode": "on"}}, "script", False, True),
        ({"sandbox": {"mode": "off"}, "permissions": "unattended"}, "claude", True, False),
    ],
)
def test_when_a_sandbox_is_due(settings, agent, from_github, due):
    config = config_of({"": settings | {"agents": {"script": {"command": ["sh"]}, "variant": {"cli": "codex"}}}})
    assert sandbox_is_due(config, [agent], from_github) is due


def test_one_task_from_github_confines_its_sprints_checks(project):
    project.shell_agent("true")
    with InProcess(project, "- [ ] [T-1] One\n- [ ] [T-2] Two\n") as supervisor:
        assert not checks_confined(supervisor.ctx, "s")
        task = supervisor.store.current("s")[1]
        task.from_github = True
        supervisor.store.save(task)
        assert checks_confined(supervisor.ctx, "s")


def test_toolchains_in_the_home_run(project):
    home = project.sandbox.home
    program(home / ".nvm/versions/node/v1/bin/by-nvm", f"cat {home}/.nvm/versions/node/v1/lib/name")
    program(home / ".nvm/versions/node/v1/lib/name", "nvm")
    for shims, installs in ((".pyenv/shims", ".pyenv/versions"), (".cargo/bin", ".rustup/toolchains")):
        real = program(home / installs / "1/bin/real", f"echo {installs}")
        program(home / shims / f"by-{installs[1:4]}", f"exec {real}")
    program(home / ".local/share/mise/installs/go/1/go", "echo mise")
    mise = program(home / ".local/bin/mise", f"exec {home}/.local/share/mise/installs/go/1/go")
    (home / ".local/share/mise/shims").mkdir()
    (home / ".local/share/mise/shims/by-mise").symlink_to(mise)
    tool = program(home / ".local/pipx/venvs/t/bin/t", f"{home}/.local/pipx/venvs/t/lib/t")
    program(home / ".local/pipx/venvs/t/lib/t", "echo pipx")
    (home / ".local/bin/by-pipx").symlink_to(tool)
    program(home / ".local/share/keyrings/login", "a keyring")
    folders = (".nvm/versions/node/v1/bin", ".pyenv/shims", ".cargo/bin", ".local/share/mise/shims", ".local/bin", "")
    project.env["PATH"] += "".join(f"{os.pathsep}{home / name}" for name in folders)

    said = output(project, confined(project), "by-nvm; by-pye; by-rus; by-mise; by-pipx; ls ~/.local/share")
    assert said.split() == [
        "#!/bin/sh",
        "nvm",
        ".pyenv/versions",
        ".rustup/toolchains",
        "mise",
        "pipx",
        "devspace",
        "mise",
    ]


def test_settings_are_passed_on_without_their_credentials(project):
    home = project.sandbox.home
    (home / ".npmrc").write_text("registry=https://packages.example/\n//packages.example/:_authToken=abc\n")
    (home / "work.gitconfig").write_text(
        '[user]\nname = "A \\"B\\" C"\n[commit]\ngpgsign\n[credential]\nhelper = store\n'
    )
    project.git("config", "--global", f"includeIf.gitdir:{project.root}/.path", "~/work.gitconfig")
    project.env |= {"NODE_ENV": "test", "NODE_AUTH_TOKEN": "abc", "APP_ONE": "1", "APP_KEY": "2", "OTHER": "3"}
    script = "cat ~/.npmrc; git config user.name; git config --get-regexp 'gpg|cred'; env | grep -E '^(NODE|APP|OTHER)'"
    assert sorted(output(project, confined(project, env=("APP_*",)), script).splitlines()) == [
        *('A "B" C', "APP_KEY=2", "APP_ONE=1", "NODE_ENV=test", "registry=https://packages.example/")
    ]


def test_its_home_and_tmp_last_but_its_record_is_not_its_own(project):
    folder = confined(project)
    record = folder.sandbox_file.read_bytes()
    output(project, folder, "echo kept > ~/a; echo too > /tmp/b; rm -f ../sandbox.json; touch ../new ../settings/new")
    assert output(project, confined(project), "cat ~/a $TMPDIR/b") == "kept\ntoo\n"
    assert folder.sandbox_file.read_bytes() == record and not list(folder.path.rglob("new"))


def test_a_link_left_in_its_home_leads_no_mount_astray(project):
    folder = confined(project)
    folder.home.mkdir(exist_ok=True)
    (folder.home / ".config").symlink_to("/oldroot" + str(project.root))
    assert output(project, folder, "ls ~/.config") == "devspace\n"
    assert not (project.root / "devspace").exists()


def test_what_starts_it_loads_no_library_from_the_workspace(project):
    folder = confined(project)
    (folder.worktree / "libcap.so.2").write_text("No library, so bubblewrap could not start with it.")
    project.env["LD_LIBRARY_PATH"] = f"/opt/lib:{folder.worktree}:"
    assert output(project, folder, "echo $LD_LIBRARY_PATH") == f"/opt/lib:{folder.worktree}:\n"


def test_checks_share_their_caches_unless_they_are_to_be_clean(project):
    check = "test ! -e /tmp/left && touch /tmp/left && echo run >> ~/cache && cat ~/cache; false"
    checks = Checks(project, check, confined=True)
    assert [checks.verdict(clean=clean).output.count("run") for clean in (False, False, True)] == [1, 2, 1]


def test_what_install_puts_in_the_home_comes_with_its_result(project):
    project.commit({".gitignore": "packages\n"})
    install = "mkdir -p packages ~/.cache/browsers; echo 1 > packages/one; echo browser > ~/.cache/browsers/one"
    first = Place(project, confined=True, install=install).set_up()
    first.sh("echo patched > ~/.cache/browsers/one")
    first.land()
    checks = Checks(project, "grep -x browser ~/.cache/browsers/one", confined=True, install=install)
    for _ in range(2):
        checks.require_green()
        assert checks.steps[1].reused


def test_advice(project):
    home = project.sandbox.home
    program(home / "sdk/tool", "true")
    project.env["DATABASE_URL"] = "postgres://localhost/test"
    program(home / "shown/file", "")
    folder = confined(project, read=("~/shown",))
    for script, setting in {
        "~/sdk/tool": f'read = ["{home}/sdk/tool"]',
        "touch ~/sdk/new": f'write = ["{home}/sdk"]',
        "touch ~/shown/file": f'write = ["{home}/shown/file"]',
        f"touch {project.root}/README.md": "",
        "set -u; echo $DATABASE_URL": 'env = ["DATABASE_URL"]',
        "cat ~/nowhere missing.txt /usr/nowhere; set -u; echo $NEVER_SET": "",
    }.items():
        advice = with_advice("It failed", folder, output(project, folder, script))
        assert advice == (
            f"It failed (if the sandbox is the cause, add {setting} under [sandbox])" if setting else "It failed"
        )
    assert (
        "DATABASE_URL" in Checks(project, "set -u; echo $DATABASE_URL", confined=True).verdict().what.partition("(")[2]
    )


def test_a_sandbox_that_cannot_start_is_refused_with_the_fix(project, monkeypatch):
    project.shell_agent("touch $OUT/ran")
    project.configure(sandbox={"mode": "on"})
    (found,) = (one for one in examine(project.root) if "sandbox" in one.text.partition("/")[0])
    assert found.level == "ok" and "bubblewrap" in found.text

    broken = program(project.sandbox.bin / "bwrap", "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1")
    for command in (("run", project.ledger("- [ ] [T-1] Work\n")), ("exec", "Work"), ("doctor",)):
        done = project.devspace(*command, expect=2)
        assert "uid map: Permission denied" in done.stdout + done.stderr and 'mode = "off"' in done.stdout + done.stderr
    assert not (project.sandbox.path / "ran").exists() and not project.overview().tasks

    (switch := project.sandbox.path / "switch").write_text("1\n")
    monkeypatch.setattr(bubblewrap, "_APPARMOR_SWITCH", switch)
    with pytest.raises(DevspaceError) as refusal:
        confinement.require_ready()
    assert f"profile bwrap {broken} flags=(unconfined) {{ userns, }}" in refusal.value.hint
    monkeypatch.setenv("PATH", "")
    with pytest.raises(DevspaceError, match="not installed"):
        confinement.require_ready()
