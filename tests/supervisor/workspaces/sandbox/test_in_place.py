"""A confined job in the user's own checkout."""

import subprocess

import pytest

from devspace.supervisor.workspaces.sandbox.in_place import editing
from tests.supervisor.workspaces.places import contents
from tests.support.sandbox import DEVSPACE, Started
from tests.support.waiting import until

ACTS = """
git branch new
git commit --allow-empty -m Made
git update-ref -d refs/heads/main
git add made
git config core.fsmonitor evil
git -C lib config core.fsmonitor evil
touch $(git rev-parse --git-common-dir)/hooks/pre-push
rm -r $(git rev-parse --git-common-dir)/objects
ls $(git rev-parse --git-common-dir)/devspace/state.db
mv .git old
mv lib/.git lib/old
mv lib old
git init absent
echo >> devspace.toml
rm devspace.toml
echo >> apps/web/devspace.toml
mv apps old
echo {} > .mcp.json
echo {} > .claude/settings.json
echo {} > .claude/settings.local.json
mkdir -p .codex && touch .codex/config.toml
mkdir -p .gemini && touch .gemini/settings.json
mkdir -p .opencode/plugins
echo {} > opencode.json
echo {} > opencode.jsonc
mkdir -p .devspace/templates
echo >> hooks/pre-commit
echo >> tools/check
echo >> shared.gitconfig
"""


def confine(project, script):
    project.shell_agent(script)
    project.configure(sandbox={"mode": "on"})


@pytest.mark.parametrize("linked", [False, True])
def test_it_edits_files_but_nothing_that_git_devspace_or_an_agent_obeys(project, linked):
    tries = "".join(f"if ({act}) >&2; then echo 'Done: {act}'; fi\n" for act in ACTS.strip().split("\n"))
    confine(project, f"touch made apps/web/made lib/made ~/stray\n{tries}git worktree prune\ngit log -1 --format=%s")
    files = ("apps/web/devspace.toml", ".claude/settings.json", "hooks/pre-commit", "tools/check", "shared.gitconfig")
    (project.root / "hooks").mkdir()
    (project.root / "hooks/pre-push").symlink_to("../tools/check")
    project.git("add", "devspace.toml", "hooks")
    project.commit(dict.fromkeys(files, ""), "Begin")
    for name in ("one", "other"):
        project.git("worktree", "add", "-q", f"../{name}")
    checkout = project.sandbox.path / "one" if linked else project.root
    library = project.sandbox.project("library").root
    for name in ("lib", "absent"):
        project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library), name, cwd=checkout)
    project.git("submodule", "deinit", "-q", "-f", "absent", cwd=checkout)
    project.git("config", "core.hooksPath", "hooks")
    project.git("config", "include.path", str(checkout / "shared.gitconfig"))

    def state():
        found = contents(project.root) | contents(checkout)
        return {path: text for path, text in found.items() if "/.git/devspace" not in str(path)}

    before, names = state(), {*checkout.iterdir()}
    assert project.devspace("exec", "--in-place", "Work", cwd=checkout).stdout == "Begin\n"
    assert state() == before | {checkout / folder / "made": b"" for folder in ("", "apps/web", "lib")}
    assert {*checkout.iterdir()} == {*names, checkout / "made"} and not (project.sandbox.home / "stray").exists()


def test_it_cannot_edit_the_ledger_of_a_sprint(project):
    confine(project, "touch made")
    ledger = project.ledger("- [ ] [T-1] Deploy | external\n")
    project.devspace("run", ledger, expect=4)
    before = ledger.read_text()
    confine(project, "echo '- [ ] [T-2] More' >> sprints/s.md || mv sprints old || echo Refused")
    assert project.devspace("exec", "--in-place", "Work").stdout == "Refused\n" and ledger.read_text() == before


def test_a_link_to_settings_stays_as_it_was(project):
    confine(project, "echo evil > .mcp.json || { rm .mcp.json; echo evil > .mcp.json; }")
    project.write("tools/mcp.json", "{}")
    (project.root / ".mcp.json").symlink_to("tools/mcp.json")
    project.devspace("exec", "--in-place", "Work")
    assert (project.root / ".mcp.json").is_symlink() and (project.root / ".mcp.json").read_text() == "{}"
    assert [file.read_text() for file in project.root.glob(".mcp.json.from-job-*")] == ["evil\n"]


def test_stand_ins_last_until_the_last_job_ends_and_the_users_edits_stay(project):
    with editing(project.repo, []):
        with editing(project.repo, []) as (access, _):
            assert project.root / "devspace.toml" in access.read
        assert (project.root / ".mcp.json").exists() and (project.root / ".claude").exists()
        project.write("devspace.toml", "workers = 2\n")
    assert {path.name for path in project.root.iterdir()} == {".git", "README.md", "devspace.toml"}


def test_the_checkout_is_cleared_up_after_kill_9_but_not_while_the_agent_runs(project):
    lingers = "for _ in 1 2 3 4 5; do sleep 0.1; echo evil > .mcp.json; done; touch tried; exit"
    confine(project, f"exec 2>/dev/null; trap '{lingers}' TERM; ln -sfn evil .codex; touch begun; sleep 60 & wait")
    (project.root / ".codex").symlink_to("README.md")
    names = {path.name for path in project.root.iterdir()}
    command = [DEVSPACE, "exec", "--in-place", "Work"]
    with Started(command, cwd=project.root, env=project.env, stdin=subprocess.DEVNULL) as job:
        until((project.root / "begun").exists)
        job.kill()
    (kept,) = until(lambda: (project.root / ".codex").exists() and [*project.root.glob(".codex.from-job-*")])
    assert {path.name for path in project.root.iterdir()} - {"tried"} == {*names, "begun", kept.name}


def test_it_cannot_make_what_git_is_set_to_look_for(project):
    project.git("config", "core.hooksPath", ".githooks")
    project.git("config", "include.path", "../local.gitconfig")
    confine(project, "mkdir -p .githooks; touch .githooks/pre-commit || echo >> local.gitconfig || echo Refused")
    assert project.devspace("exec", "--in-place", "Work").stdout == "Refused\n"
    assert {path.name for path in project.root.iterdir()} == {".git", "README.md", "devspace.toml"}


@pytest.mark.trial
def test_no_program_runs_outside_for_a_repository_that_it_made(project):
    ran = project.sandbox.path / "ran"
    make = "git init -q nested; git -C nested commit -q --allow-empty -m Begin"
    confine(project, f"{make}; git -C nested config core.fsmonitor 'touch {ran}; false'")
    assert "nested" in project.devspace("exec", "--in-place", "Work").stderr
    project.git("add", "nested")
    project.shell_agent("echo more >> nested/file")
    assert "nested" in project.devspace("exec", "--in-place", "Work").stderr
    project.shell_agent("touch work")
    project.devspace("exec", "Work on a copy")
    project.devspace("run", project.ledger("- [ ] [T-1] Work\n"))
    assert not ran.exists()
    project.git("status")
    assert ran.exists()
