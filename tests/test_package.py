import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support.sandbox import ROOT

# Taken before the sandbox hides it: pip needs this machine's settings.
_INSTALLER_ENVIRONMENT = dict(os.environ)


def loaded_by(code):
    listing = "import sys; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", f"{code}\n{listing}"], text=True).split())


def test_the_supervisor_imports_no_user_interface():
    files = [path.relative_to(ROOT) for path in (ROOT / "supervisor").rglob("*.py")]
    modules = [".".join(("devspace", *path.with_suffix("").parts)) for path in files if path.stem != "__init__"]
    assert "devspace.supervisor.daemon.main" in modules
    loaded = loaded_by(f"import {', '.join(modules)}")
    assert not {name for name in loaded if name.startswith(("textual", "rich", "devspace.tui", "slack"))}

    # Imports inside functions do not load until called, so the source is read too. A webhook's address is only a
    # kind of secret.
    interface = re.compile(
        r"^\s*(from|import) (textual|rich|devspace\.tui)\b|(?<!hooks\\\.)slack", re.MULTILINE | re.IGNORECASE
    )
    assert not [path for path in files if interface.search((ROOT / path).read_text())]


def test_the_hook_imports_next_to_nothing():
    added = loaded_by("import devspace.supervisor.agents.hook") - loaded_by("")
    assert {name for name in added if not name.startswith("devspace")} <= {"_socket"}


def run_demo(sandbox, command):
    done = subprocess.run(
        [command, "demo", "--headless"], cwd=sandbox.home, env=sandbox.env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    for shown in ("workers are scripts", "e2e queue:", "T-3 hand-back", "6 of 6 tasks landed", "Cache read"):
        assert shown in done.stdout
    assert re.search(r"T-4 hand-back.*fails its verify command", done.stdout)
    (root,) = Path(sandbox.env["TMPDIR"]).glob("devspace-demo-*/corner-shop")
    landed = ["git", "-C", root, "show", "sprint/demo:shop/discount.py"]
    assert "CODES.get" in subprocess.check_output(landed, env=sandbox.env, text=True)
    assert not (sandbox.home / ".local").exists()


def install(sandbox, *arguments):
    folder = sandbox.path / "installed"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "-q"]
    subprocess.run([*pip, "-c", ROOT / "constraints.txt", *arguments], env=_INSTALLER_ENVIRONMENT, check=True)
    sandbox.env["PATH"] = sandbox.env["PATH"].replace(f"{Path(sys.executable).parent}:", "")
    return folder


def test_the_demo_runs_from_a_built_wheel(sandbox):
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", sandbox.path / "dist", ROOT]
    subprocess.run(build, check=True, capture_output=True)
    (wheel,) = (sandbox.path / "dist").glob("*.whl")
    folder = install(sandbox, "--no-deps", wheel)
    # The libraries are borrowed rather than downloaded. A path file does not bring the editable install with it.
    (next(folder.glob("lib/*/site-packages")) / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    run_demo(sandbox, folder / "bin/devspace-agents")


@pytest.mark.trial
def test_the_demo_runs_from_a_git_url(sandbox):
    run_demo(sandbox, install(sandbox, f"git+{ROOT.as_uri()}") / "bin/devspace")
