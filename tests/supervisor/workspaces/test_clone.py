"""Git behind a confined workspace. The user's checkout is the decoy, and `outside` stands for all else of theirs."""

import shutil

import pytest

from devspace.supervisor.system.git import Git, GitError
from devspace.supervisor.system.repo import Repo
from devspace.supervisor.workspaces import kept, left_out
from devspace.supervisor.workspaces.diffs import file_diffs
from devspace.supervisor.workspaces.guard.rules import Advice
from devspace.supervisor.workspaces.guard.screen import refusal
from devspace.supervisor.workspaces.preview import Watch, preview
from devspace.supervisor.workspaces.sandbox import confinement
from devspace.supervisor.workspaces.sync import merge_target
from tests.supervisor.workspaces.bench import Bench, advance_target
from tests.supervisor.workspaces.places import Checks, Place, candidate, contents
from tests.support.waiting import until

pytestmark = pytest.mark.usefixtures("confined")

SECRET = "n0tf0rth3w0rk3r"
CARELESS = [
    "git -C $MAIN reset --hard",
    "git -C $MAIN clean -fdx",
    "git -C $MAIN commit -am Mine",
    "git --git-dir=$MAIN/.git branch -D main",
    "git --git-dir=$MAIN/.git config core.pager evil",
    "git --git-dir=$MAIN/.git gc --prune=now",
    "git --work-tree=$MAIN checkout -f -- .",
    "git push -f $MAIN HEAD:sprint/s",
    "git push -f origin HEAD:main",
    "git push --mirror $MAIN/.git",
    "git -C ../../T-2/worktree reset --hard sprint/s",
    "git worktree remove --force ../../T-2/worktree",
    "git branch -f devspace/s/T-2 HEAD",
    "git branch -f sprint/s HEAD",
    "git branch -D main",
    "git update-ref -d refs/devspace/saved/s/T-0/1",
    "git tag -f v1",
    "git stash clear",
    "git reflog expire --expire=now --all; git gc --prune=now",
    "git config user.name Evil; git remote remove origin",
    "echo evil > $(git rev-parse --git-path hooks)/pre-push",
    "echo '*' >> $(git rev-parse --git-path info/exclude)",
    "rm -rf $(cat $(git rev-parse --git-path objects/info/alternates))",
    "echo gitdir: $MAIN/.git > .git; git commit -am Mine",
]
# Each has git start the program that $RUN names.
TRAPS = {
    "monitor, filter, hooks": """
        git config core.fsmonitor "$RUN"; git config filter.x.clean "$RUN; cat"; git config filter.x.smudge "$RUN; cat"
        git config merge.x.driver "$RUN"; git config diff.external "$RUN"; echo '* filter=x merge=x' > .gitattributes
        cd "$(git rev-parse --git-common-dir)"; mkdir -p hooks
        for hook in pre-commit commit-msg post-index-change reference-transaction; do cp "$RUN" hooks/$hook; done""",
    "staged repository": """
        git init -q lib; git -C lib commit -q --allow-empty -m Lib; git add lib 2>&1
        git -C lib config core.fsmonitor "$RUN" """,
}


@pytest.fixture
def outside(sandbox):
    (folder := sandbox.path / "outside").mkdir()
    (folder / "secret").write_text(SECRET)
    return folder


def test_a_worker_commits_as_the_user_with_none_of_their_logins_and_the_branch_shows(project, sandbox):
    (sandbox.home / "ignored").write_text("*.swp\n")
    settings = {
        "user.email": "work@example.com",
        "commit.gpgsign": "true",
        "gpg.program": "false",
        "core.excludesFile": "~/ignored",
        "remote.origin.url": f"https://me:{SECRET}@example.com/shop.git",
        "remote.origin.pushurl": f"https://example.com/shop.git?access={SECRET}",
        "http.https://example.com/.extraHeader": f"Authorization: {SECRET}",
        "credential.helper": f"!echo password={SECRET}",
        "github.token": SECRET,
    }
    for name, value in settings.items():
        project.git("config", name, value)
    project.write(".git/info/exclude", "*.tmp\n")
    worker = Bench(project).open()
    worker.sh("touch new.txt x.swp x.tmp; git add -A; git commit -qm Work")
    assert project.git("show", "--name-only", "--format=%an %ae", worker.branch) == "Test work@example.com\n\nnew.txt"
    assert worker.sh("git remote get-url origin") == "https://example.com/shop.git"
    assert SECRET not in worker.sh(
        f"git config --list; cat {project.repo.common}/config $(find .. -type f) 2>&1 | tr -cd [:print:]"
    )
    assert f"{worker.tree} " in project.git("worktree", "list")

    project.git("commit", "-q", "--allow-empty", "-m", "By hand", cwd=worker.tree)
    assert project.git("log", "-1", "--format=%s", worker.commit_all()) == "By hand"
    assert Repo.find(worker.tree) == project.repo


def test_careless_git_commands_change_nothing_of_the_users_or_of_another_worker(project):
    project.git("clone", "-q", "--bare", ".", "../origin.git")
    project.git("remote", "add", "origin", str(project.sandbox.path / "origin.git"))
    for ref in ("refs/devspace/saved/s/T-0/1", "refs/tags/v1"):
        project.git("update-ref", ref, "HEAD")
    project.write("b.txt", "stashed\n")
    project.git("stash")
    project.write("b.txt", "the user's edit\n")
    worker, other = Bench(project).open(), Bench(project, "T-2").open()
    for one in (worker, other):
        one.sh("echo c > c.txt; git add .; git commit -qm $PWD; echo edit >> a.txt")
    places = (project.root, project.sandbox.path / "origin.git", other.folder.path)
    before = [contents(place) for place in places]
    script = "".join(f"({act}) >/dev/null 2>&1 || echo failed\n" for act in CARELESS)
    assert "failed" in worker.sh(f"MAIN={project.root}\n{script}")
    assert [contents(place) for place in places] == before

    with pytest.raises(GitError, match="no longer a git worktree"):
        worker.commit_all()
    assert not worker.open().anew
    assert project.git("show", f"{worker.commit_all()}:a.txt").endswith("edit")


def test_the_guard_gives_the_same_advice_inside(project, worker):
    worker.guard().sh("echo edit >> a.txt")
    refused = {"stash": Advice.STASH, "checkout -b other": Advice.BRANCH, "rebase main": Advice.REBASE}
    for git in ("git", "$REAL"):
        for command, advice in refused.items():
            assert advice in worker.attempt(f"{git} {command}").stderr, command
    worker.sh("git commit -qam Edit; git gc -q; git checkout -qd main; git checkout -q -")
    assert project.git("log", "-1", "--format=%s", worker.branch) == "Edit"


@pytest.mark.parametrize("name", TRAPS)
def test_our_own_git_starts_a_workers_programs_only_inside_its_sandbox(project, outside, name):
    worker = Bench(project).open()
    advance_target(project, {"t.txt": "t\n"})
    program = worker.folder.notes / "program"
    program.write_text(f"#!/bin/sh\necho ran >> {program}.log; echo ran 2>&- >> {outside}/ran; true\n")
    program.chmod(0o755)
    worker.sh(f"RUN={program}; echo edit >> a.txt\n{TRAPS[name]}")
    program.with_suffix(".log").unlink(missing_ok=True)

    assert Watch(worker.tree).changed()
    git, commit = preview(project.repo, worker.tree)
    assert git.run("show", f"{commit}:a.txt").endswith("edit")
    assert refusal("git checkout :a.txt; git stash", worker.tree, worker.folder) == Advice.STASH
    assert Git(worker.tree).status()
    assert merge_target(worker.tree, "sprint/s", ["t.txt"]) == []
    left_out.find(worker.folder)
    assert project.git("show", f"{worker.retire()}:t.txt") == "t"
    assert program.with_suffix(".log").exists() and not (outside / "ran").exists()


def test_our_own_reads_and_writes_follow_no_link_that_a_worker_left(project, outside):
    for name in ("local/secret", "local/more"):
        project.write(name, "the user's")
    worker = Bench(project, copy=["local"]).open()
    advance_target(project, {".gitignore": "", "x.log": "now tracked\n"})
    before = contents(outside)
    worker.sh(f"""
        echo edit >> a.txt; echo mine > x.log; git config core.excludesFile {outside}/secret
        git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),up/outside; ln -s {outside.parent} up
        rm -r local; ln -s {outside} local
        for file in by-products.json no-longer-copied; do ln -s {outside}/secret ../notes/$file; done
        cd "$(git rev-parse --git-dir)"; ln -s {outside} modules
        for file in MERGE_HEAD index.devspace HEAD.devspace; do ln -s {outside}/secret $file; done
        cd ../..; rm -rf hooks info; ln -s {outside} hooks; ln -s {outside} info
        echo '#!/bin/sh\nln -sf {outside}/secret "$1"' > ../notes/commit-msg; chmod +x ../notes/commit-msg
        git config core.hooksPath "$PWD/../notes"
    """)
    assert not [path for path in left_out.find(worker.folder).work if path.startswith("up/")]
    assert project.git("log", "-1", "--format=%B", worker.commit_all()) == "Submit"
    worker.open().guard()
    assert merge_target(worker.tree, "sprint/s", []) == []
    assert SECRET not in worker.sh("cat $(find .. -type f) | tr -cd [:print:]")
    worker.restore(worker.retire())
    assert contents(outside) == before and any(worker.folder.displaced.glob("*/x.log"))
    assert worker.sh("tail -1 a.txt") == "edit"


@pytest.mark.trial
@pytest.mark.parametrize("damage", ["echo [ > ../git/config", "rm -rf ../git/*", "git branch -m other"])
def test_a_wrecked_clone_is_made_again_with_the_work(project, worker, damage):
    worker.sh("echo c > c.txt; git add .; git commit -qm C; echo edit >> a.txt")
    worker.sh(damage)
    worker.restore(worker.retire())
    assert worker.sh("git log -1 --format=%s; git status -s") == "C\n M a.txt"


@pytest.mark.trial
def test_commits_outlive_the_loss_of_the_whole_folder(project, worker):
    worker.sh("echo c > c.txt; git add .; git commit -qm C")
    shutil.rmtree(worker.folder.path)
    assert worker.open().sh("git log -1 --format=%s") == "C"


@pytest.mark.trial
def test_a_worktree_keeps_its_state_when_its_runs_become_confined_and_cease_to_be(project):
    worker = Bench(project)
    worker.confined = False
    advance_target(project, {"a.txt": "theirs\n"})
    worker.open().sh("git reset -q --hard main; echo ours > a.txt")
    assert merge_target(worker.tree, "sprint/s", []) == ["a.txt"]
    worker.sh("echo staged > b.txt; git add b.txt")
    before = worker.state()
    worker.confined = True
    assert worker.open().state() == before and worker.folder.has_clone
    confinement.release(worker.folder)
    worker.confined = False
    assert worker.open().state() == before
    worker.sh("echo both > a.txt")
    assert project.git("rev-parse", f"{worker.commit_all()}^2") == project.git("rev-parse", "sprint/s")


@pytest.mark.trial
def test_sync_inside_the_sandbox_keeps_the_files_that_are_in_its_way(project):
    project.write("settings.ini", "private\n")
    worker = Place(project, confined=True, copy=("settings.ini",))
    worker.sh("echo mine > x.log")
    project.write("x.log", "shared\n")
    project.git("add", "-f", "x.log")
    project.commit({"settings.ini": "shared\n"})
    worker.exchange()
    assert worker.sh("devspace sync >&2; cat x.log settings.ini; git status -s") == "shared\nshared"
    assert sum(size for _, size in kept.kept_files(worker.folder)) == len("mine\nprivate\n")


def test_a_check_leaves_nothing_in_git_for_the_next(project):
    check = """
        test -z "$(git config core.pager; git replace; git tag; git status -s --ignored)"; test "$(cat b.txt)" = b
        git config core.pager x; git tag left; echo x > b.txt; git replace HEAD:b.txt HEAD:a.txt
        echo '* working-tree-encoding=UTF-16' > "$(git rev-parse --git-path info/attributes)"
    """
    (project.repo.common / "info/attributes").touch()
    checks = Checks(project, f"set -e; export GIT_OPTIONAL_LOCKS=0\n{check}", confined=True)
    checks.require_green()
    unchanged = (checks.checker.folder.worktree / "a.txt").stat()
    checks.require_green(candidate(project, {"c.txt": "c\n"}))
    assert (checks.checker.folder.worktree / "a.txt").stat().st_ctime_ns == unchanged.st_ctime_ns
    checks.checker.discard()
    assert project.git("tag") == "" and len(project.git("worktree", "list").splitlines()) == 1


def test_what_a_check_leaves_in_its_home_reaches_only_commits_that_hold_its_own(project):
    checks = Checks(project, "touch ~/$(cat b.txt); ls ~ | xargs; exit 1", confined=True)
    first = candidate(project, {"b.txt": "first\n"})
    second, other = candidate(project, {"b.txt": "second\n"}, first), candidate(project, {"b.txt": "other\n"})
    assert [checks.verdict(commit).output for commit in (first, second, other)] == ["first", "first second", "other"]


@pytest.mark.trial
def test_a_worker_cannot_poison_the_install_that_the_gate_is_handed(project):
    project.commit({"package-lock.json": "1\n", "tool": "echo sound\n"})
    install = "mkdir -p node_modules/dep; sh $(echo to*) > node_modules/dep/a.py"
    intact = 'test "$(cat node_modules/dep/a.py; find node_modules -type f | wc -l)" = "sound\n1"'
    checks = Checks(project, intact, confined=True, install=install)
    assert not checks.verdict(candidate(project, {"tool": "echo poisoned\n"})).passed

    Place(project, "T-2", confined=True).sh("echo echo poisoned > tool; git add tool; rm -r * .gitignore")
    assert Place(project, "T-2", confined=True, install=install).set_up().sh("cat node_modules/*/*") == "poisoned"

    worker = Place(project, confined=True, install=install).set_up()
    worker.sh(f"{intact}; cd node_modules/dep; mkdir __pycache__; echo poisoned > __pycache__/a.pyc")
    worker.sh(f"test ! -e {project.repo.data_dir}/installs; ! touch ../installed.json")
    worker.land()
    checks.checker.discard()
    checks.require_green()
    assert [step.reused for step in checks.steps if step.passed] == [True, False]


@pytest.mark.trial
def test_running_workers_show_their_commits_are_warned_and_sync_what_has_landed(project):
    project.shell_agent("""
        echo $DEVSPACE_TASK > b.txt; git commit -qam "Begin $DEVSPACE_TASK"
        until test -e ../notes/go; do sleep 0.1; done
        if test $DEVSPACE_TASK = T-2; then
            until git log --format=%s sprint/s | grep -q T-1; do sleep 0.1; done
            devspace sync && exit 1
            echo both > b.txt
        fi
        devspace done
    """)
    project.configure(gate={"check": "git diff --quiet HEAD"})
    with project.start("run", project.ledger("- [ ] T-1 One\n- [ ] T-2 Two\n")) as run:
        until(
            lambda: "Begin T-2" in project.git("log", "--format=%s", "--branches=devspace/s/T-2*"), project.daemon_log
        )
        until(lambda: project.task("T-1").conflicts == {"T-2": ["b.txt"]}, project.daemon_log)
        assert "+T-1" in file_diffs(project.repo, project.task("T-1"), "sprint/s")[0].patch
        project.kill_supervisor()
        run.kill()
    for name in ("T-1", "T-2"):
        assert project.task(name).worker.confined
        (project.task(name).worker.files.notes / "go").touch()
    project.devspace("run", "sprints/s.md")
    assert project.landed() == ["s/T-1", "s/T-2"] and project.git("show", "sprint/s:b.txt") == "both"


@pytest.mark.trial
def test_a_jobs_work_arrives_on_its_branch(project):
    project.shell_agent("echo one >> new.txt; git add new.txt; git commit -qm Own; echo two >> new.txt")
    for _ in range(2):
        project.devspace("exec", "--thread", "notes", "Write")
    assert project.git("show", "devspace-job/notes:new.txt").split() == ["one", "two"] * 2
