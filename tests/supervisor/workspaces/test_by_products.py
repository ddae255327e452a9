import subprocess
import sys

import pytest

from devspace.supervisor.workspaces import sync
from devspace.supervisor.workspaces.preview import preview
from tests.supervisor.workspaces.bench import reachable
from tests.supervisor.workspaces.places import Place

SETUP = "echo set-up >> lock; echo made > generated; rm gone; mkdir node_modules; touch node_modules/dep"
LOCK = '[[package]]\nname = "app"\nversion = "{}"\nsource = {{ editable = "." }}\n'
LOCK += '[[package]]\nname = "dep"\nversion = "{}"\nsource = {{ registry = "r" }}\n'


@pytest.fixture
def project(sandbox):
    return sandbox.project()


@pytest.fixture
def set_up(project):
    project.commit({"lock": "base\n", "gone": "here\n"})
    return Place(project, setup=SETUP).set_up()


def changed(project, commit):
    return project.git("diff", "--name-only", f"main...{commit}").split()


@pytest.mark.parametrize("habit", ["true", "git commit -qam Work", "git add -A; git commit -qm Work"])
def test_what_set_up_did_does_not_land(project, set_up, habit):
    set_up.sh(f"echo more >> README.md; touch node_modules/later; {habit}")
    git, shown = preview(project.repo, set_up.tree)
    assert git.run("diff", "--name-only", "main", shown) == "README.md"
    commit = set_up.submit()
    assert changed(project, commit) == ["README.md"] and "generated" not in reachable(project, commit)
    assert set_up.submit() == commit and (set_up.tree / "generated").exists()


def test_a_workers_own_edit_of_the_same_file_lands(project, set_up):
    set_up.sh("git commit -qam Early; echo own >> lock; echo own > generated")
    commit = set_up.submit()
    assert changed(project, commit) == ["generated", "lock"]
    assert project.git("show", f"{commit}:lock") == "base\nset-up\nown"


def test_what_set_up_did_gives_way_to_the_target(project, set_up):
    set_up.sh("echo more >> README.md; git commit -qam Work")
    project.commit({"lock": "newer\n", "generated": "tracked now\n", "gone": "changed\n"})
    assert sync.merge_target(set_up.tree, "main", ()) == []
    assert changed(project, set_up.submit()) == ["README.md"]


def test_what_set_up_did_stays_off_a_jobs_branch(project):
    project.commit({"lock": "base\n", "gone": "here\n"})
    project.shell_agent("echo more >> README.md; git commit -qam Work")
    project.configure(setup=SETUP)
    project.devspace("exec", "Edit")
    assert changed(project, project.git("for-each-ref", "--format=%(refname)", "refs/heads/devspace-job")) == [
        "README.md"
    ]


def test_what_a_failed_set_up_did_does_not_land_either(project, sandbox):
    worker = Place(project, setup='test -e first || { touch first; exit 3; }; echo "$$" > second')
    assert worker.start_set_up().wait() == 3
    worker.sh("touch own")
    assert changed(project, worker.set_up().submit()) == ["own"]


@pytest.mark.parametrize(
    ("versions", "other", "prompt", "lands"),
    [
        ((2, 1), "README.md", "", False),
        ((2, 1), "pyproject.toml", "", True),
        ((2, 1), "README.md", "Refresh uv.lock", True),
        ((2, 1), "", "", True),
        ((1, 2), "README.md", "", True),
    ],
)
def test_a_rewritten_lock_lands_only_if_the_task_had_cause(project, versions, other, prompt, lands):
    project.commit({"uv.lock": LOCK.format(1, 1), "pyproject.toml": ""})
    worker = Place(project)
    worker.folder.prompt.write_text(prompt)
    (worker.tree / "uv.lock").write_text(LOCK.format(*versions))
    worker.sh(f"echo '# more' >> {other or '/dev/null'}; git commit -qam Work")
    assert set(changed(project, worker.submit())) == {other, "uv.lock" * lands} - {""}


def test_a_file_that_keeps_changing_fails_no_diff(project):
    project.commit({"busy": "x\n", "gone": ""})
    worker = Place(project)
    worker.sh("echo new > quiet; rm gone")
    rewrite = "while True:\n for name in 'busy', 'new': open(name, 'w').write('x' * 20000)"
    with subprocess.Popen([sys.executable, "-c", rewrite], cwd=worker.tree) as writer:
        try:
            for _ in range(25):
                git, commit = preview(project.repo, worker.tree)
                assert set(git.paths("ls-tree", "-z", "--name-only", commit)) - {"new"} == {
                    "README.md",
                    "busy",
                    "quiet",
                }
        finally:
            writer.kill()
