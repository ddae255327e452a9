import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.git import Git
from devspace.supervisor.workspaces import copies, kept
from devspace.supervisor.workspaces.preview import working_state
from devspace.supervisor.workspaces.sync import merge_target
from tests.supervisor.workspaces.bench import Bench, advance_target, reachable


def test_ten_workers_start_at_the_same_moment(project):
    config = (project.repo.common / "config").read_text()
    with ThreadPoolExecutor(10) as pool:
        workers = list(pool.map(lambda n: Bench(project, f"T-{n}").open(), range(10)))
    assert all(worker.anew and (worker.tree / "a.txt").exists() for worker in workers)
    branches = project.git("branch", "--format=%(refname:short)").split()
    assert sorted(branches) == sorted(["main", "sprint/s", *(worker.branch for worker in workers)])
    assert (project.repo.common / "config").read_text() == config
    assert "prunable" not in project.git("worktree", "list")


@pytest.mark.usefixtures("either_kind")
def test_a_second_ensure_keeps_edits_and_clears_the_locks_of_a_killed_git(project, worker):
    worker.sh("echo edit >> a.txt; rm b.txt")
    worker.sh(
        f'for name in index HEAD refs/heads/{worker.branch}; do touch "$(git rev-parse --git-path $name).lock"; done'
    )
    (project.repo.common / "index.lock").touch()
    assert not worker.open().anew
    assert worker.sh("git commit -qam Edit; git show --format= --name-status") == "M\ta.txt\nD\tb.txt"
    assert (project.repo.common / "index.lock").exists()


@pytest.mark.usefixtures("either_kind")
def test_a_worktree_deleted_by_hand_comes_back_with_commits_and_staged_edits(project, worker):
    unplugged = project.sandbox.path / "unplugged"
    project.git("worktree", "add", "-q", "--detach", str(unplugged))
    worker.sh("echo c > c.txt; git add c.txt; git commit -qm C; echo staged > b.txt; git add b.txt")
    before = worker.state()
    shutil.rmtree(worker.tree)
    shutil.rmtree(unplugged)
    assert worker.open().anew
    assert worker.state() == before
    worker.retire()
    assert str(unplugged) in project.git("worktree", "list")


@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize(
    "damage",
    [
        "rm .git",
        'rm -r "$(git rev-parse --git-dir)"',
        "rm .git; git init -q",
        ': > "$(git rev-parse --git-path index)"',
    ],
)
def test_damaged_git_files_are_repaired_without_touching_the_work(worker, damage, saved):
    worker.sh(f"echo edit >> a.txt; echo new > new.txt; {damage}")
    if saved:
        worker.restore(worker.retire())
    assert not worker.open().anew
    assert worker.sh("git status -sb") == f"## {worker.branch}\n M a.txt\n?? new.txt"


@pytest.mark.usefixtures("either_kind")
def test_a_checkout_that_was_cut_short_is_finished(project):
    project.commit({".gitattributes": "b.txt filter=broken\n"})
    project.git("branch", "-f", "sprint/s")
    for key, value in {"smudge": "false", "clean": "cat", "required": "true"}.items():
        project.git("config", f"filter.broken.{key}", value)
    worker = Bench(project)
    with pytest.raises(DevspaceError):
        worker.open()
    project.git("config", "filter.broken.smudge", "cat")
    assert worker.open().anew
    assert worker.sh("git status -s; cat b.txt") == "b"


def test_copy_takes_untracked_files_folders_and_globs(project):
    project.commit({"config/tracked.yml": "t"})
    for name in (".env", "sub/.env", "config/local.yml", "keys/a.pem", "keys/a.txt", "app/[id].log", "other"):
        project.write(name, "x")
    found = copies.copied_files(project.repo, ["./.env", "config/", "keys/*.pem", "app/[id].log", "missing"])
    assert found == [".env", "app/[id].log", "config/local.yml", "keys/a.pem"]
    with pytest.raises(DevspaceError, match="not inside the repository"):
        copies.copied_files(project.repo, ["../.env"])


def test_worktreeinclude_has_gitignore_syntax(project):
    project.commit({".gitignore": ".env*\nnode_modules/\n/secrets/\n/cache/\n"})
    (project.root / ".worktreeinclude").write_bytes(
        b"\xef\xbb\xbf.env*\r\n# comment\r\n!.env.prod\r\nsecrets/\r\n/cache/deep/*.db\r\na.txt\r\n"
    )
    wanted = [".env", ".env.local", "cache/deep/x.db", "only/.env", "secrets/a/key"]
    for name in (*wanted, ".env.prod", "node_modules/x/.env", "cache/deep/x.tmp", "notes"):
        project.write(name, "x")
    assert copies.copied_files(project.repo, []) == wanted


def test_a_linked_file_is_copied_and_an_edited_copy_is_not_overwritten(project):
    (project.sandbox.path / "secrets").write_text("KEY=1\n")
    (project.root / ".env").symlink_to("../secrets")
    worker = Bench(project, copy=[".env"]).open()
    worker.sh("echo PORT=2 >> .env")
    assert worker.open().sh("cat .env") == "KEY=1\nPORT=2"
    assert (project.sandbox.path / "secrets").read_text() == "KEY=1\n"


@pytest.mark.usefixtures("either_kind")
def test_copied_files_stay_out_of_git_add_and_the_users_excludes_still_work(project):
    (project.sandbox.home / ".config/git").mkdir(parents=True)
    (project.sandbox.home / ".config/git/ignore").write_text("*.swp")
    project.write("my [secret].env", "KEY=1")
    exclude = project.repo.common / "info/exclude"
    before = exclude.read_text()
    worker = Bench(project, copy=["my [secret].env"]).open().guard()
    assert worker.sh("touch x.swp new.txt; git add -A; git status -s") == "A  new.txt"
    assert project.git("status", "-s") == '?? "my [secret].env"'
    assert exclude.read_text() == before


@pytest.mark.parametrize("forced", [":", "git add .env", "git add .env; git commit -qm One; git commit -qam Two"])
def test_copied_files_enter_no_snapshot(project, forced):
    project.write(".env", "KEY=1")
    worker = Bench(project, copy=[".env"]).open()
    worker.sh(f"echo edit >> a.txt; echo new > new.txt; {forced}")
    working_tree, _ = working_state(Git(worker.tree))
    ref = worker.retire()
    for revision in (working_tree, ref):
        assert "new.txt" in reachable(project, revision)
        assert ".env" not in reachable(project, revision)
    worker.restore(ref)
    assert worker.sh("cat .env; git log --format=%s").count("Two") == forced.count("Two")


@pytest.mark.usefixtures("either_kind")
def test_commit_all_takes_everything_but_copies_and_nested_repositories(project):
    project.write(".env", "KEY=1")
    worker = Bench(project, copy=[".env"]).open()
    assert worker.commit_all() == project.git("rev-parse", "sprint/s")
    worker.sh("git add .env; rm b.txt; mkdir b.txt; touch b.txt/inner x.log; git init -q scratch; touch scratch/f")
    commit = worker.commit_all()
    assert project.git("ls-tree", "-r", "--name-only", worker.branch).split() == [".gitignore", "a.txt", "b.txt/inner"]
    assert worker.commit_all() == commit
    assert worker.sh("git status -s") == "?? .env\n?? scratch/"


@pytest.mark.usefixtures("either_kind")
def test_commit_all_joins_work_done_on_a_detached_head(project, worker):
    worker.sh("echo c > c.txt; git add .; git commit -qm C; git checkout -q HEAD~; echo d > d.txt")
    commit = worker.commit_all()
    assert {"c.txt", "d.txt"} <= set(project.git("ls-tree", "--name-only", commit).split())
    assert worker.sh("git status -sb; git rev-parse HEAD") == f"## {worker.branch}\n{commit}"


@pytest.mark.usefixtures("either_kind")
def test_sync_commits_loose_edits_and_keeps_both_sides_of_union_files(project, worker):
    (project.sandbox.home / "attributes").write_text("b.txt merge=union")
    project.git("config", "core.attributesFile", "~/attributes")
    project.git("config", "merge.ff", "only")
    tip = advance_target(project, {"docs/CHANGE LOG.md": "theirs\n", "b.txt": "theirs\n"})
    worker.sh("mkdir docs; echo ours > 'docs/CHANGE LOG.md'; echo ours > b.txt")
    assert merge_target(worker.tree, "sprint/s", ["docs/*.md"]) == []
    assert worker.sh("cat docs/* b.txt; git status -s; git rev-parse HEAD^2") == f"ours\ntheirs\nours\ntheirs\n{tip}"


def test_a_copy_gives_way_when_the_target_begins_to_track_the_file(project):
    project.write("settings.ini", "private\n")
    worker = Bench(project, copy=["settings.ini"]).open()
    advance_target(project, {"settings.ini": "shared\n"})
    assert merge_target(worker.tree, "sprint/s", []) == []
    assert kept.kept_files(worker.folder) == [("settings.ini", 8)]
    assert project.git("show", f"{worker.retire()}:settings.ini") == "shared"


@pytest.mark.usefixtures("either_kind")
def test_a_sparse_checkout_does_not_look_like_deleted_files(project):
    advance_target(project, {"in/a": "a", "out/b": "b"})
    project.git("sparse-checkout", "set", "--sparse-index", "in")
    worker = Bench(project).open()
    worker.sh("test ! -e out; echo edit > in/a")
    worker.restore(worker.retire())
    assert project.git("diff", "--name-status", "sprint/s", worker.commit_all()) == "M\tin/a"


@pytest.mark.usefixtures("either_kind")
def test_sync_never_commits_markers_and_commit_all_concludes_the_merge(project, worker):
    tip = advance_target(project, {"a.txt": "theirs\n"})
    worker.sh("echo ours > a.txt")
    assert merge_target(worker.tree, "sprint/s", []) == ["a.txt"]
    assert merge_target(worker.tree, "sprint/s", []) == ["a.txt"]
    worker.sh("echo both > a.txt")
    assert project.git("rev-parse", f"{worker.commit_all()}^2") == tip
    assert merge_target(worker.tree, "sprint/s", []) == []
    assert worker.sh("git status -s; cat a.txt") == "both"


def test_private_instructions_reach_the_worker_and_never_land(project):
    advance_target(project, {"app/code.txt": "x"})
    project.write(".git/info/exclude", "CLAUDE.local.md\n/AGENTS.md\nGEMINI.md\n.claude/\n")
    private = [".claude/CLAUDE.md", "AGENTS.md", "AGENTS.override.md", "CLAUDE.local.md", "GEMINI.md"]
    private.append("app/CLAUDE.local.md")
    for name in (*private, "node_modules/x/CLAUDE.local.md", "CLAUDE.md", ".claude/other"):
        project.write(name, "Mine.")
    assert copies.copied_files(project.repo, []) == private
    worker = Bench(project).open()
    assert worker.sh("cat CLAUDE.local.md; git add -f .") == "Mine."
    assert worker.commit_all() == project.git("rev-parse", "sprint/s")


def test_a_branch_in_the_way_of_a_workers_is_bad_input_and_not_a_crash(project):
    project.git("branch", "devspace/s")
    with pytest.raises(DevspaceError, match="Your branch devspace/s is in the way") as raised:
        Bench(project).open()
    assert raised.value.status == 2


@pytest.mark.parametrize(("command", "ref"), [("cherry-pick", "CHERRY_PICK_HEAD"), ("revert", "REVERT_HEAD")])
def test_submitting_concludes_a_pick_or_a_revert(project, worker, command, ref):
    advance_target(project, {"b.txt": "theirs\n"})
    worker.sh(f"echo mine > b.txt; git commit -qam Mine; git {command} sprint/s ||:; git rev-parse --verify {ref}")
    worker.sh("echo both > b.txt")
    worker.commit_all()
    assert worker.attempt(f"git rev-parse --verify {ref}").returncode
