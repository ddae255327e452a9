import shlex

import pytest

from devspace.supervisor.workspaces.guard.rules import Advice
from devspace.supervisor.workspaces.guard.screen import refusal
from tests.supervisor.workspaces.bench import REAL_GIT, Bench, advance_target

ALIASES = {"st": "stash", "via": "st", "sh": "!f() { git stash; }; f", "go": "!git checkout", "loop": "loop"}

# Every layer stops these, also the hooks alone.
ALWAYS = {
    "git stash": Advice.STASH,
    "git stash push -u -m wip": Advice.STASH,
    "git -C . --no-pager stash": Advice.STASH,
    "git via": Advice.STASH,
    "git sh": Advice.STASH,
    "git -c alias.x=stash x": Advice.STASH,
    "git -C $MAIN stash": Advice.STASH,
    "git rebase --autostash --no-verify sprint/s": Advice.REBASE,
    "git pull --rebase --autostash . sprint/s": Advice.REBASE,
    "git push --no-verify origin HEAD": Advice.PUSH,
    "git push --no-verify $MAIN/../origin.git HEAD": Advice.PUSH,
    "git -C $MAIN push origin main": Advice.PUSH,
    "git checkout sprint/s": Advice.BRANCH,
    "git go sprint/s": Advice.BRANCH,
    "git switch -c new sprint/s": Advice.BRANCH,
    "git checkout -qB sprint/s": Advice.BRANCH,
    "git checkout elsewhere": Advice.BRANCH,
    "git -C $MAIN checkout sprint/s": Advice.BRANCH,
    "git branch -f sprint/s HEAD": Advice.BRANCH,
    "git branch -D sprint/s": Advice.BRANCH,
    "git update-ref refs/heads/main HEAD": Advice.BRANCH,
    "git fetch . +HEAD:sprint/s": Advice.BRANCH,
    "git worktree add ../extra": Advice.BRANCH,
    "git update-ref -d refs/devspace/saved/s/T-0/1": Advice.SAVED,
    "git stash pop": Advice.STASH,
    "git stash clear": Advice.STASH,
    "git branch -m renamed": Advice.BRANCH,
    "git -C $MAIN reset --hard": Advice.CHECKOUT,
    "cd $MAIN && git commit -am Mine": Advice.CHECKOUT,
    "git --git-dir=$MAIN/.git --work-tree $MAIN checkout -- .": Advice.CHECKOUT,
    "git -C $MAIN merge devspace/s/T-1": Advice.CHECKOUT,
    "git --git-dir=$MAIN/.git --work-tree=. commit -qam Mine": Advice.CHECKOUT,
    "git merge --autostash sprint/s": Advice.STASH,
    "git switch --orphan new": Advice.BRANCH,
    "git -C ../../T-2/worktree clean -fd": Advice.CHECKOUT,
}
# git offers no hook before these do their harm.
BEFORE_GIT = {
    "git stash drop": Advice.STASH,
    "git reflog expire --expire=now --all": Advice.STASH,
    "git symbolic-ref HEAD refs/heads/main": Advice.BRANCH,
    "git worktree remove --force ../../T-2/worktree": Advice.CHECKOUT,
    "env A=1 timeout 9 sh -c 'true && git stash'": Advice.STASH,
}
ALLOWED = [
    "git stash list; git stash show",
    "git commit -qam 'Never git stash; git push'",
    "git commit -q --amend -F - <<'END'\ngit stash\nEND",
    "git checkout -- a.txt; git checkout a.txt; git checkout sprint/s -- t.txt; git checkout sprint/s t.txt",
    "git reset -q --hard; git merge -q --no-edit sprint/s; git pull -q . sprint/s",
    "git fetch -q origin; git fetch -q origin main:refs/remotes/origin/copy; git tag v1",
    "git gc -q; git pack-refs --all; git maintenance run",
    "git branch; git branch -a --contains HEAD; git branch --list 'sprint/*'; git symbolic-ref HEAD",
    "git checkout -q HEAD~; git switch -q devspace/s/T-1; git switch -qd main; git checkout -q -",
    "git worktree add -q --detach ../try main; git -C ../try reset -q --hard; git worktree remove ../try",
    "(cd $MAIN && git status && git log -1); git commit -q --allow-empty -m Mine",
    "git loop || git --version",
    "mkdir scratch; cd scratch; git init -q; echo 1 > f; git add f; git commit -qm 1; git checkout -qb x;"
    "echo 2 > f; git stash; git rebase master; git init -q --bare ../r; git push -q ../r x",
]


@pytest.fixture
def worker(project):
    """With commits and edits of its own, a target that has moved, a remote, and a user with edits and a stash."""
    project.git("clone", "-q", "--bare", ".", "../origin.git")
    project.git("-C", "../origin.git", "branch", "elsewhere")
    project.git("remote", "add", "-f", "origin", str(project.sandbox.path / "origin.git"))
    project.git("update-ref", "refs/devspace/saved/s/T-0/1", "HEAD")
    for name, value in ALIASES.items():
        project.git("config", f"alias.{name}", value)
    worker = Bench(project).open()
    Bench(project, "T-2").open().sh("echo theirs > theirs.txt")
    advance_target(project, {"t.txt": "t\n"})
    worker.sh("echo c > c.txt; git add .; git commit -qm C; echo edit >> a.txt; echo new > new.txt")
    project.write("b.txt", "stashed\n")
    project.git("stash")
    project.write("b.txt", "the user's edit\n")
    return worker.guard()


def everything(worker):
    script = """
        for at in . "$MAIN" ../../T-2/worktree; do $REAL -C "$at" status; $REAL -C "$at" diff HEAD; done
        $REAL for-each-ref; $REAL stash list; $REAL worktree list; $REAL ls-remote origin
    """
    return worker.sh(script)


def spelled_out(worker, command):
    return command.replace("$MAIN", shlex.quote(str(worker.project.root)))


def assert_refused(worker, commands):
    before = everything(worker)
    for command, reason in commands.items():
        done = worker.attempt(command)
        assert done.returncode and reason in done.stderr, f"{command}\n{done.stderr}"
        assert everything(worker) == before, command


def test_the_shim_refuses_before_any_harm(worker):
    assert_refused(worker, ALWAYS | BEFORE_GIT)


def test_gc_works_and_the_guard_holds_with_no_proc_and_a_refused_ps(sandbox, worker):
    (sandbox.bin / "ps").write_text("#!/bin/sh\necho 'ps: Operation not permitted' >&2; exit 126")
    (sandbox.bin / "ps").chmod(0o755)
    for hook in (worker.folder.path / "guard/hooks").iterdir():
        hook.write_text(hook.read_text().replace("/proc/", "/no-proc/"))

    worker.sh("git gc -q")

    assert "refs/heads/sprint/s" in (worker.repo.common / "packed-refs").read_text()
    assert Advice.BRANCH in worker.attempt("$REAL branch -f sprint/s HEAD").stderr


def test_a_checkout_that_gets_past_the_monitor_is_undone(worker):
    git = "$REAL -c core.fsmonitor=false"
    commands = ("checkout sprint/s", "switch -c new sprint/s", "checkout elsewhere", "checkout -B sprint/s")
    assert_refused(worker, {f"{git} {command}": Advice.BRANCH for command in commands})
    assert_refused(worker, {f"{git} stash -u": Advice.STASH})


def test_a_merge_that_fails_leaves_the_edits_in_place(project):
    worker = Bench(project).open().guard()
    advance_target(project, {"a.txt": "theirs\n"})
    worker.sh("git commit -q --allow-empty -m Mine; echo mine > a.txt; echo mine > b.txt")
    before = worker.state()
    assert "would be overwritten" in worker.attempt("git merge sprint/s").stderr
    assert worker.state() == before


def test_a_script_that_calls_git_by_its_path_is_refused_even_with_hooks_blanked(worker):
    worker.env |= {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "core.hooksPath", "GIT_CONFIG_VALUE_0": ""}
    assert_refused(worker, {command.replace("git", "$REAL", 1): reason for command, reason in ALWAYS.items()})


def test_an_agents_command_is_refused_before_it_starts(worker):
    for command, reason in (ALWAYS | BEFORE_GIT).items():
        line = spelled_out(worker, command).replace("git ", f"{REAL_GIT} ", 1)
        assert refusal(line, worker.tree, worker.folder) == reason, line


def test_harmless_commands_pass_every_layer(worker):
    for command in ALLOWED:
        assert refusal(spelled_out(worker, command), worker.tree, worker.folder) == "", command
        worker.sh(command)
    worker.sh(
        "$REAL stash list; $REAL gc -q; $REAL checkout -- .; $REAL -C $MAIN log --grep reset; $REAL -C $MAIN status"
    )
    assert "refs/heads/sprint/s" in (worker.repo.common / "packed-refs").read_text()
    assert not (worker.repo.common / "refs/heads/sprint/s").exists()


def test_two_workers_cannot_swap_changes_through_the_stash(project):
    workers = [Bench(project, name).open().guard() for name in ("T-1", "T-2")]
    for worker in workers:
        assert worker.attempt(f"echo {worker.key} > a.txt; git stash").returncode
    for worker in workers:
        assert worker.attempt("git stash pop").returncode
        assert worker.sh("cat a.txt") == worker.key


def hook(project, path, body):
    project.write(path, f"#!/bin/sh\n{body}\n").chmod(0o755)


def test_the_projects_hooks_run_and_may_use_the_stash(project):
    hook(project, ".git/hooks/pre-commit", 'git stash store -m backup "$(git stash create)" && git stash drop -q')
    hook(project, ".git/hooks/commit-msg", 'grep -q JIRA "$1"')
    hook(project, ".git/hooks/post-commit", "git push . HEAD:pushed")
    hook(project, ".git/hooks/reference-transaction", f'sed "s/^/$1 /" >> {project.sandbox.path}/seen')
    worker = Bench(project).open().guard()
    assert worker.attempt("echo 1 > a.txt; git commit -am Plain").returncode
    commit = worker.sh("git commit -qam JIRA-1; git rev-parse HEAD")
    seen = (project.sandbox.path / "seen").read_text().splitlines()
    assert {line.split()[0] for line in seen if line.endswith(f"{commit} refs/heads/{worker.branch}")} == {
        "prepared",
        "committed",
    }
    assert "pushed" not in project.git("branch")


def test_the_projects_hooks_stay_off_where_the_agents_cli_switched_them_off(project):
    hook(project, ".git/hooks/pre-commit", "exit 1")
    worker = Bench(project).open().guard()
    assert worker.attempt("git commit --allow-empty -m Try").returncode
    worker.env |= {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "core.hooksPath", "GIT_CONFIG_VALUE_0": ""}
    worker.sh("git commit --allow-empty -m Try")


def test_hooks_installed_during_setup_go_to_the_project_and_run(project):
    worker = Bench(project).open().guard()
    assert worker.attempt("git config core.hooksPath").returncode == 1
    assert worker.sh("git rev-parse --git-path hooks") == str(project.repo.common / "hooks")
    worker.sh("mkdir .husky; echo 'echo husky ran; exit 1' > .husky/pre-commit; chmod +x .husky/*")
    worker.sh("git config core.hooksPath .husky")
    done = worker.attempt("mkdir sub; cd sub; git commit --allow-empty -m Try")
    assert done.returncode and "husky ran" in done.stderr
    assert Advice.BRANCH in worker.attempt("$REAL branch stray").stderr


def test_configuration_in_the_environment_survives_and_odd_paths_are_no_trouble(sandbox):
    project = sandbox.project('it\'s [a] $x="1" é')
    project.git("branch", "sprint/s")
    project.env |= {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "a.b", "GIT_CONFIG_VALUE_0": "1"}
    project.env |= {"GIT_CONFIG_PARAMETERS": "'c.d'='2'"}
    worker = Bench(project, parent="wor k's [*]!").open().guard()
    assert worker.sh("git config a.b; git config c.d; git -c e.f='$(exit 1)' commit -q --allow-empty -m x") == "1\n2"
    for git in ("git", "$REAL", 'env -i PATH="$PATH" git', '$REAL -C "$MAIN"'):
        assert Advice.BRANCH in worker.attempt(f"{git} branch stray").stderr


def test_a_worker_commits_without_the_signer(project, worker):
    project.git("config", "commit.gpgsign", "true")
    project.git("config", "gpg.program", "false")
    assert worker.guard().sh("git commit -q --allow-empty -m Mine; git log -1 --format=%s") == "Mine"
