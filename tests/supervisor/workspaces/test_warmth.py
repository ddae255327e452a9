import os
from unittest import mock

import pytest

from devspace.supervisor.workspaces import caches, folders, installs
from tests.supervisor.workspaces.places import Checks, Place, candidate

INSTALL = """echo >> "$HOME/installs"
mkdir -p node_modules/dep empty
cp package-lock.json node_modules/dep/index.js
echo "$PWD/src" > node_modules/editable
ln -s "$PWD/src" node_modules/linked"""
INTACT = """cmp package-lock.json node_modules/dep/index.js
test "$(ls node_modules node_modules/dep | xargs)" = "node_modules: dep editable linked node_modules/dep: index.js"
test "$(cat node_modules/editable) $(readlink node_modules/linked)" = "$PWD/src $PWD/src"
test -d empty"""
SPOIL = """cp -p node_modules/dep/index.js "$HOME/was"
echo 2 1<> node_modules/dep/index.js
touch -r "$HOME/was" node_modules/dep/index.js
touch node_modules/dep/extra
rm node_modules/editable
rmdir empty"""


@pytest.fixture
def installs_run(project, sandbox):
    project.commit({".gitignore": "node_modules\nbuilt\n", "package-lock.json": "1\n", "src/a.js": "a\n"})
    return lambda: len((sandbox.home / "installs").read_text())


def test_workers_that_start_together_share_one_install_with_the_gate(project, installs_run):
    workers = [Place(project, f"T-{n}", install=INSTALL) for n in range(3)]
    assert [process.wait() for process in [worker.start_set_up() for worker in workers]] == [0, 0, 0]
    for worker in workers:
        worker.sh(f"{INTACT}\n{SPOIL}")
    checks = Checks(project, INTACT, install=INSTALL, setup="true")
    checks.require_green()
    ended = [(step.name, step.reused) for step in checks.steps if step.passed]
    assert ended == [("install", True), ("setup", False), ("check", False)] and installs_run() == 1


def test_what_is_handed_on_is_mended_first(project, installs_run):
    first = Place(project, install=INSTALL).set_up()
    inode = (first.tree / "node_modules/dep").stat().st_ino
    first.sh(SPOIL)
    first.land()
    second = Place(project, "T-2", install=INSTALL).set_up()
    second.sh(f"{INTACT}\n{SPOIL}")
    assert (second.tree / "node_modules/dep").stat().st_ino == inode
    second.land()
    checks = Checks(project, f"{INTACT}\n{SPOIL}", install=INSTALL)
    for _ in range(2):
        checks.require_green()
    assert installs_run() == 1


def test_install_runs_again_only_for_its_inputs_or_from_clean(project, installs_run):
    project.commit({"tools/more.sh": "true\n"})
    checks, counts = Checks(project, INTACT, install=f"{INSTALL}\nsh tools/more.sh"), []
    for files in ({}, {"src/a.js": "b\n"}, {"package-lock.json": "3\n"}, {}, {"tools/more.sh": ":\n"}):
        checks.require_green(candidate(project, files))
        counts.append(installs_run())
    checks.require_green(clean=True)
    assert (counts, installs_run()) == ([1, 1, 2, 2, 3], 4)


@pytest.mark.parametrize(
    ("install", "result"),
    [
        ("mkdir node_modules; cp -r src node_modules/app", "node_modules/app/a.js"),
        ("mkdir dist; cat src/* > dist/all", "dist/all"),
        (r'mkdir built; printf "\0$PWD/src/a.js" > built/binary', "$(tr -d '\\0' < built/binary)"),
    ],
)
def test_a_result_that_holds_the_source_or_cannot_move_serves_no_other(project, installs_run, install, result):
    Place(project, install=install).set_up()
    checks = Checks(project, f"grep -x a {result}", install=install)
    checks.require_green()
    assert not checks.verdict(candidate(project, {"src/a.js": "broken\n"})).passed


def test_a_failed_install_is_not_kept_and_a_damaged_result_is_made_again(project, sandbox, installs_run):
    checks = Checks(project, INTACT, install=f'{INSTALL}\ntest -e "$HOME/online"')
    assert not checks.verdict().passed
    (sandbox.home / "online").touch()
    checks.require_green()
    next(installs.store_of(project.repo).glob("*/files/worktree/node_modules/editable")).unlink()
    (checks.checker.folder.worktree / "node_modules/editable").unlink()
    checks.require_green()
    assert installs_run() == 3


def test_an_install_that_replaces_a_damaged_result_still_has_its_own_python(project, installs_run):
    project.commit({"app.py": ""})
    install = f'{INSTALL}\ntest "$(command -v python)" = "$DEVSPACE_WORKER/python/bin/python"'
    Place(project, install=install).set_up()
    next(installs.store_of(project.repo).glob("*/files/python/pyvenv.cfg")).unlink()
    Place(project, "T-2", install=install).set_up()
    Place(project, "T-3", install=install).set_up().sh(f"{INTACT}; python -c 'import pytest'")
    assert installs_run() == 2


def test_a_link_into_a_package_managers_own_cache_is_broken(project, sandbox, installs_run):
    (sandbox.home / "cached").write_text("1\n")
    Place(project, install='mkdir built; ln "$HOME/cached" built/file').set_up().sh("echo 2 >> built/file")
    assert (sandbox.home / "cached").read_text() == "1\n"


def test_the_store_is_bounded_and_can_be_freed(project, installs_run):
    checks = Checks(project, INTACT, install=INSTALL)
    for number in range(installs.KEPT_RESULTS + 2):
        checks.require_green(candidate(project, {"package-lock.json": f"{number}\n"}))
    checks.checker.discard()
    assert len(list(installs.store_of(project.repo).glob("*/files"))) == installs.KEPT_RESULTS
    assert caches.size(project.repo) > 0
    caches.free(project.repo)
    assert caches.size(project.repo) == 0


def test_a_cache_serves_only_commits_that_hold_all_that_it_was_built_from(project, installs_run):
    checks = Checks(project, "mkdir -p built; cp src/* built; ls built | xargs; exit 1", cache=("built",))

    def built(files, parent="main", **options):
        commit = candidate(project, files, parent)
        (checks.checker.folder.worktree / "built/earlier").parent.mkdir(parents=True, exist_ok=True)
        (checks.checker.folder.worktree / "built/earlier").touch()
        return commit, checks.verdict(commit, **options).output

    assert checks.verdict().output == "a.js"
    first, output = built({"src/b.js": ""})
    assert output == "a.js b.js earlier"
    second, output = built({"src/c.js": ""})
    assert output == "a.js c.js" and first != second
    assert built({}, second, clean=True)[1] == "a.js c.js"
    checks.checker.discard()
    assert checks.verdict(second).output == "a.js c.js earlier"
    assert built({"src/c.js": None}, second)[1] == "a.js"


def test_a_folder_that_cannot_be_removed_is_set_aside(project):
    checks = Checks(project, "test ! -e foreign && mkdir foreign && touch foreign/file && rm .git")
    checks.require_green()
    real = os.unlink

    def unlink(path, **options):
        if os.fspath(path).endswith("file"):
            raise PermissionError(1, "Operation not permitted")
        real(path, **options)

    with mock.patch("os.unlink", unlink):
        checks.require_green()
    aside = project.repo.data_dir / "set-aside"
    assert [path.name for path in aside.glob("*/*")] == ["foreign"]
    assert f"moved to {aside}" in folders.set_aside_note(project.repo)
