"""What a commit passes over is named and kept, and what it should not pass over is committed."""

import os

import pytest

from devspace.supervisor.workspaces import left_out
from devspace.supervisor.workspaces.sync import merge_target
from tests.supervisor.workspaces.bench import Bench, advance_target
from tests.supervisor.workspaces.places import Place
from tests.support.waiting import until

pytestmark = pytest.mark.quick

IGNORED = "bin/\nlib/\n*.csv\nbuild/\ndist/\nnode_modules/\n__pycache__/\ntarget/\nenv/\n.env\n"
NESTED = "git init -q sub; echo work > sub/f; git -C sub add f; git -C sub commit -qm Sub"
EMPTY_SUBMODULE = "mkdir dep; git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),dep"
WORK = {
    "ignored file": ("echo work > results.csv", "results.csv", "results.csv"),
    "ignored folder": ("mkdir -p src/lib; echo work > src/lib/d.js", "src/lib/d.js", "src/lib/d.js"),
    "named like a build": ("mkdir -p src/build; echo work > src/build/d.js", "src/build/d.js", "src/build/d.js"),
    "many files": ("mkdir lib; echo work | tee lib/1 lib/2 lib/3 lib/4 lib/5 lib/6", "lib/", "lib/6"),
    "nested repository": (NESTED, "sub/", "sub/f"),
    "added repository": (f"{NESTED}; git add -A", "sub/", "sub/f"),
    "empty submodule": (f"{EMPTY_SUBMODULE}; echo work > dep/f", "dep/f", "dep/f"),
    "script": ("mkdir bin; echo work > bin/deploy", "bin/deploy", "bin/deploy"),
    "edited copy": ("echo work > .env", ".env", ".env"),
    "unreadable folder": ("mkdir -p a/shut; echo work > a/shut/f; chmod 0 a/shut", "a/shut/", "a/shut/f"),
    "unreadable file": ("echo work > shut; chmod 0 shut", "shut", "shut"),
}


@pytest.fixture
def project(sandbox):
    project = sandbox.project(files={".gitignore": IGNORED, "package.json": "{}", "in/a": "a\n", "out/b": "b\n"})
    project.git("branch", "sprint/s")
    project.write(".env", "A=1\n")
    return project


def kept_text(worker, path):
    (file,) = worker.folder.path.glob(f"kept/*/{path}")
    file.chmod(0o600)
    return file.read_text()


@pytest.mark.parametrize("landed", [True, False])
@pytest.mark.parametrize("kind", WORK)
def test_work_that_git_passes_over_is_named_and_kept(project, kind, landed):
    script, name, file = WORK[kind]
    worker = Bench(project, copy=[".env"]).open()
    worker.sh(script)
    if "unreadable" in kind and os.access(worker.tree / name, os.R_OK):
        pytest.skip("root reads everything")
    worker.commit_all()
    assert any(map(file.startswith, left_out.at_risk(worker.folder)))
    assert left_out.find(worker.folder).work == [name]
    worker.retire(landed)
    assert kept_text(worker, file) == "work\n"


@pytest.mark.parametrize("since", ["a restore", "another copy"])
def test_an_edited_copy_is_still_named_after_later_copies_and_they_are_not(project, since):
    worker = Bench(project, copy=[".env", "new.csv"]).open()
    worker.sh("echo work > .env")
    until(lambda: project.write("new.csv", "").stat().st_mtime_ns > (worker.tree / ".env").stat().st_mtime_ns)
    os.utime(project.root / "new.csv", (0, 0))
    if since == "a restore":
        worker.restore(worker.retire())
    else:
        worker.open()
    assert (worker.tree / "new.csv").exists() and left_out.find(worker.folder).work == [".env"]
    (worker.tree / ".env").unlink()
    assert left_out.find(worker.open().folder).work == []


def test_dependencies_caches_copies_and_what_set_up_made_are_not_work(project):
    worker = Place(project, copy=(".env",), setup="mkdir lib; touch lib/made seed.csv; echo PORT=1 >> .env").set_up()
    worker.sh("""
        mkdir -p node_modules/x in/__pycache__ target env dist
        touch node_modules/x/i.js in/__pycache__/a.pyc target/CACHEDIR.TAG env/pyvenv.cfg; echo built > dist/app.js
    """)
    assert left_out.find(worker.folder).work == []
    assert left_out.find(worker.folder).built == ["dist/app.js"]
    worker.sh("echo own > lib/own; echo own > seed.csv")
    assert left_out.find(worker.folder).work == ["lib/own", "seed.csv"]
    worker.land()
    kept = worker.folder.path / "kept/1"
    files = {str(path.relative_to(kept)) for path in kept.rglob("*") if path.is_file()}
    assert files == {"lib/own", "seed.csv", "dist/app.js", ".env"}


@pytest.mark.parametrize("sparse_index", ["--sparse-index", "--no-sparse-index"])
def test_edits_outside_a_sparse_cone_are_saved_restored_and_committed(project, sparse_index):
    project.git("sparse-checkout", "set", sparse_index, "in")
    worker = Bench(project).open()
    worker.sh("mkdir out; echo edit > out/b; echo new > out/c")
    ref = worker.retire()
    assert project.git("show", f"{ref}:out/b", f"{ref}:out/c") == "edit\nnew"
    worker.restore(ref)
    assert project.git("diff", "--name-status", "sprint/s", worker.commit_all()) == "M\tout/b\nA\tout/c"


@pytest.mark.parametrize("mark", ["--assume-unchanged", "--skip-worktree"])
def test_an_edit_that_git_was_told_to_overlook_is_committed(project, worker, mark):
    worker.sh(f"git update-index {mark} in/a; echo edit > in/a")
    assert project.git("show", f"{worker.commit_all()}:in/a") == "edit"


@pytest.mark.parametrize("path", ["results.csv", "lib/d.js"])
def test_a_merge_does_not_overwrite_an_ignored_file(project, worker, path):
    advance_target(project, {".gitignore": ".env\n", path: "theirs\n"})
    worker.sh(f"mkdir lib; echo work > {path}; echo edit > in/a")
    assert merge_target(worker.tree, "sprint/s", []) == []
    (name,) = left_out.find(worker.folder).displaced
    assert worker.sh(f"cat ../{name} {path}") == "work\ntheirs"


def test_what_a_test_run_leaves_is_kept_without_a_flag(project):
    made = ["coverage.xml", "in/fast.cpython-311.so", "junit.xml", "lcov.info", "logs/test.log", "playwright-report/a"]
    project.write(".git/info/exclude", "*.xml\n*.so\n*.info\nlogs/\nplaywright-report/\n")
    worker = Bench(project).open()
    worker.sh(f"mkdir logs playwright-report; echo work | tee {' '.join(made)} sitemap.xml logs/notes.md")
    found = left_out.find(worker.folder)
    assert (found.built, found.work) == (made, ["logs/notes.md", "sitemap.xml"])
    worker.retire(landed=True)
    assert kept_text(worker, "coverage.xml") == "work\n"
