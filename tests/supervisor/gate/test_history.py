"""Commits that a team accepts: named, hooked, signed and, if it wishes, in one line."""

import tomllib

import pytest

from devspace.supervisor.core.status import HeldUp, State
from devspace.supervisor.gate.history import report_in
from devspace.supervisor.system import commits
from tests.supervisor.gate.rig import add_remote, clone, landed_keys, script
from tests.supervisor.gate.strict import COMMIT_MSG, add_strict_remote, sign_with_ssh, signatures, subjects

STYLE = {"squash": True, "message": "$type: $summary"}


def land(rig, name, changes, parent=None):
    task = rig.submit(name, changes, parent, done=True)
    rig.settle()
    return task


def test_without_squash_the_workers_commits_land_signed_with_their_authors(gate, project):
    sign_with_ssh(project)
    rig = gate(message="$type: $summary")
    own = rig.commit({"a": ""}, message="Save work before merging the target")
    made = project.git("log", "-1", "--format=%an %ad %T", own)
    task = land(rig, "T-1", {"b": ""}, own)
    assert signatures(project, "main..sprint/s") == ["G"] * 3
    assert subjects(project, "main..sprint/s")[0] == "chore: save work before merging the target"
    assert project.git("log", "-1", "--format=%an %ad %T", "sprint/s^2^") == made
    assert rig.checks() == [(task.landed_as, True)]


def test_what_a_worker_merged_from_the_source_is_not_made_again(gate, project):
    sign_with_ssh(project)
    rig = gate(check=None)
    land(rig, "T-1", {"b": ""}, project.commit({"theirs": ""}))
    assert signatures(project, "main..sprint/s") == ["G"] * 2 and project.repo.git.is_ancestor("main", "sprint/s")


@pytest.mark.parametrize(("signer", "says"), [("echo no card >&2; exit 1", "no card"), ("sleep 300", "no answer")])
def test_a_signer_that_fails_is_shown_and_the_work_lands_once_it_is_mended(gate, project, monkeypatch, signer, says):
    sign_with_ssh(project)
    rig = gate(check=None)
    project.git("config", "gpg.ssh.program", str(script(project.sandbox.bin / "signer", signer)))
    with monkeypatch.context() as patched:
        patched.setattr(commits, "SIGNER_SECONDS", 0.2 if "sleep" in signer else 60)
        task = land(rig, "T-1", {"a": ""})
    assert isinstance(task.status, HeldUp) and says in task.reason and task.attempts == 0
    project.git("config", "--unset", "gpg.ssh.program")
    rig.gate.try_again(task)
    rig.settle()
    assert task.state is State.LANDED and not project.sandbox.processes("sleep")


def test_a_hook_that_refuses_holds_only_that_task_until_the_subject_suits_it(gate, project):
    script(project.repo.common / "hooks/commit-msg", '! grep -q ^T-1: $1 || { cat $1; echo "no ids"; exit 1; }')
    rig = gate(check=None)
    first, second = rig.submit("T-1", {"a": ""}), rig.submit("T-2", {"b": ""})
    rig.settle()
    assert second.state is State.LANDED and isinstance(first.status, HeldUp) and first.attempts == 0
    assert "commit-msg hook refused 'T-1: Do T-1': no ids." in first.reason and "gate.message" in first.reason
    project.configure(gate={"message": "$title ($id)"})
    rig.until(lambda: first.state is State.LANDED)
    assert subjects(project, "-1", "sprint/s") == ["Do T-1 (T-1)"]


def test_a_hook_that_hangs_is_ended(gate, project):
    script(project.repo.common / "hooks/commit-msg", "sleep 300")
    task = land(gate(check=None, timeout=0.3), "T-1", {"a": ""})
    assert isinstance(task.status, HeldUp) and "commit-msg hook gave no answer" in task.reason
    assert not project.sandbox.processes("sleep")


def test_a_hook_in_an_ignored_folder_runs_outside_the_checkout_and_may_edit_the_message(gate, project):
    project.commit({".gitignore": ".husky/_\n"})
    project.git("config", "core.hooksPath", ".husky/_")
    script(project.root / ".husky/_/prepare-commit-msg", "echo 'Signed-off-by: Test' >> $1")
    script(project.root / ".husky/_/commit-msg", f"touch litter; grep -q Signed-off $1 && {COMMIT_MSG}")
    rig = gate(check=None, message="fix: $summary")
    tasks = [rig.submit(name, {name: ""}) for name in ("T-1", "T-2")]
    tasks[0].summary = summary = "It's 100% \\new; $(touch x) `id`\n\n  twice"
    rig.settle()
    assert subjects(project, "main..sprint/s") == ["fix: do T-1", "fix: do T-2"]
    assert any("own commits are left out" in found.text for found in tasks[0].evidence)
    message = project.git("log", "-1", "--format=%B", "sprint/s^")
    assert message.endswith("Devspace-Batched: true\nSigned-off-by: Test") and report_in(message)[0] == summary
    assert landed_keys(project, "sprint/s") == ["s/T-1", "s/T-2"] and not (project.root / "litter").exists()


def test_a_hook_cannot_take_the_record_of_a_landing_away(gate, project):
    script(project.repo.common / "hooks/commit-msg", "echo Mine > $1")
    land(gate(check=None, squash=True), "T-1", {"a": ""})
    assert subjects(project, "main..sprint/s") == ["Mine"] and landed_keys(project, "sprint/s") == ["s/T-1"]


def test_a_strict_remote_takes_the_landings_and_two_ships_onto_a_branch_that_moves(gate, project):
    sign_with_ssh(project)
    bare, start = add_strict_remote(project), project.git("rev-parse", "HEAD")
    rig = gate(check=None, remote="origin", **STYLE)
    project.ledger("- [x] [T-1] One\n")
    land(rig, "T-1", {"a": "1"})
    land(rig, "T-2", {"a": "2"})
    project.commit({"b": ""}, "fix: meanwhile")
    assert "Shipped" in rig.ship()
    project.commit({"a": "3"}, "fix: change it again")
    assert "nothing to ship" in rig.ship()
    land(rig, "T-3", {"c": ""})
    assert "Shipped" in rig.ship()
    assert subjects(project, f"{start}..main", cwd=bare) == [
        *("fix: meanwhile", "feat: do T-1", "feat: do T-2", "chore: ship sprint/s"),
        *("fix: change it again", "feat: do T-3"),
    ]
    assert (project.root / "a").read_text() == "3" and not (bare / "refused").exists()


def test_a_conflict_that_a_task_resolved_stays_resolved_under_squash(gate, project):
    rig = gate(check=None, squash=True)
    land(rig, "T-1", {"a": "ours", "b": ""})
    theirs = project.commit({"a": "theirs"}, "Theirs")
    assert "conflicts" in str(rig.ship())
    both = project.git(
        "commit-tree", "-m", "Both", "-p", rig.tip(), "-p", theirs, rig.commit({"a": "both"}) + "^{tree}"
    )
    land(rig, "T-2", {"c": ""}, both)
    assert "Shipped" in rig.ship()
    assert subjects(project, f"{theirs}..main") == ["T-1: Do T-1", "T-2: Do T-2"]
    assert (project.root / "a").read_text() == "both" and not project.git("rev-list", "--merges", "--all")


def test_a_merge_made_by_hand_is_not_shipped_under_squash(gate, project):
    rig = gate(check=None, squash=True)
    land(rig, "T-1", {"a": ""})
    theirs = project.commit({"b": ""}, "Theirs")
    for command in ("switch -q sprint/s", "merge -q --no-edit main", "switch -q main"):
        project.git(*command.split())
    assert "Shipped" in rig.ship() and subjects(project, f"{theirs}..main") == ["T-1: Do T-1"]


@pytest.mark.parametrize("target", ["work", "main"])
def test_local_commits_join_the_remotes_with_no_merge_unless_that_would_rewrite_a_checkout(gate, project, target):
    bare, start = add_remote(project), project.git("rev-parse", "HEAD")
    rival = clone(project.sandbox, bare, "rival")
    rival.commit({"theirs": ""}, "Theirs")
    rival.git("push", "-q", "origin", f"HEAD:{target}")
    mine = project.commit({"mine": ""}, "Mine")
    task = land(gate(check=None, remote="origin", target=target, squash=True), "T-1", {"a": ""})
    if target == "main":
        assert "git rebase origin/main main" in task.reason and project.git("rev-parse", "main") == mine
    else:
        assert subjects(project, f"{start}..work", cwd=bare) == ["Theirs", "Mine", "T-1: Do T-1"]


def test_long_text_is_fitted_and_read_back(gate, project):
    rig = gate(check=None, **STYLE)
    task = rig.submit("T-1", {"a": ""})
    task.spec = type(task.spec)("T-1", "Fix " + "every little thing " * 6 + "at last")
    task.summary, task.open_points = "word " * 40, ["point " * 30 + "end"]
    rig.settle()
    message = project.git("log", "-1", "--format=%B", "sprint/s")
    assert max(map(len, message.split("\n"))) <= 72 and message.startswith("fix: fix every") and "at last" in message
    assert task.summary.split() == ["word"] * 40 and task.open_points == ["point " * 30 + "end"]


@pytest.mark.trial
@pytest.mark.parametrize("sandbox_mode", ["off", "on"])
def test_an_agent_commits_though_no_signer_answers_and_its_job_is_signed_later(project, sandbox_mode):
    sign_with_ssh(project)
    project.git("config", "gpg.ssh.program", "false")
    project.shell_agent('date +%N > "a$$"; git add .; git commit -qm "fix: own"; date +%N > loose')
    project.configure(gate=STYLE, sandbox={"mode": sandbox_mode})
    failed = project.devspace("exec", "--thread", "t", "Add files", expect=1)
    assert "but not signed" in failed.stdout + failed.stderr
    branch = project.git("for-each-ref", "--format=%(refname)", "refs/heads/devspace-job")
    assert subjects(project, f"main..{branch}") == ["fix: own", "feat: add files"]
    project.git("config", "--unset", "gpg.ssh.program")
    project.devspace("exec", "--thread", "t", "Add more")
    assert signatures(project, f"main..{branch}") == ["G"] * 4


def test_a_job_whose_message_is_refused_keeps_its_work(project):
    script(project.repo.common / "hooks/commit-msg", f"test -e a || exit 0; {COMMIT_MSG}")
    project.shell_agent("echo x > a")
    failed = project.devspace("exec", "Add a", expect=1)
    said = failed.stdout + failed.stderr
    assert "not conventional" in said and "gate.message" in said and list(project.repo.data_dir.glob("**/worktree/a"))


@pytest.mark.trial
@pytest.mark.parametrize("sandbox_mode", ["off", "on"])
def test_from_init_to_ship_and_revert_against_a_strict_remote(project, sandbox_mode):
    sign_with_ssh(project)
    for name in ("a", "b"):
        project.commit({name: ""}, f"feat: add {name}")
    bare, start = add_strict_remote(project), project.git("rev-parse", "HEAD")
    script(project.repo.common / "hooks/commit-msg", COMMIT_MSG)
    for refused in (["--no-gpg-sign", "-m", "fix: unsigned"], ["-S", "-m", "Plain"]):
        commit = project.git("commit-tree", "-p", "HEAD", *refused, "HEAD^{tree}")
        assert not project.repo.git.attempt("push", "origin", f"{commit}:refs/heads/main").ok
    (bare / "refused").unlink()
    project.devspace("init")
    proposed = tomllib.loads((project.root / "devspace.toml").read_text())["gate"]
    project.shell_agent("""
        echo 1 > $DEVSPACE_TASK; git add .; git commit -qnm wip; sleep 2
        echo 2 > $DEVSPACE_TASK; devspace sync; echo 3 > $DEVSPACE_TASK
    """)
    project.configure(gate=proposed | {"remote": "origin", "check": "true", "lease": 3}, sandbox={"mode": sandbox_mode})
    ledger = project.ledger(
        "- [ ] [T-1] Add the cart\n- [ ] [T-2] Fix rounding\n- [ ] [T-3] Document it | depends: T-1\n"
    )
    project.devspace("run", ledger)
    project.devspace("revert", "T-2")
    project.commit({"c": ""}, "fix: meanwhile")
    project.devspace("ship", ledger)
    assert sorted(subjects(project, f"{start}..main", cwd=bare)) == [
        *("chore: ship sprint/s", "docs: document it", "feat: add the cart", "fix: fix rounding", "fix: meanwhile"),
        "revert: fix: fix rounding",
    ]
    assert not (bare / "refused").exists()


@pytest.mark.trial
def test_a_spawned_task_ships_to_a_strict_remote_after_its_branch_has_moved(project):
    sign_with_ssh(project)
    bare, start = add_strict_remote(project), project.git("rev-parse", "HEAD")
    project.shell_agent("echo x > a; git add a; git commit -qm wip")
    project.configure(gate=STYLE | {"remote": "origin"})
    project.devspace("spawn", "Fix the total")
    task = project.wait(project.overview().tasks[0].id, State.LANDED)
    project.commit({"b": ""}, "fix: meanwhile")
    project.devspace("ship", task.id)
    assert subjects(project, f"{start}..main", cwd=bare) == ["fix: meanwhile", "fix: fix the total"]
    assert project.git("branch", "--format=%(refname:short)") == "main" and not (bare / "refused").exists()
