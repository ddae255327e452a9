"""The same promises through the command line, with a supervisor and command agents."""

from contextlib import closing

from msgspec.structs import replace

from devspace.supervisor.core.store import Store, connect
from devspace.supervisor.workspaces.guard.rules import Advice
from tests.supervisor.workspaces.bench import REAL_GIT, reachable
from tests.support.waiting import until


def test_clean_deletes_hundreds_of_folders_and_leaves_no_trash(project):
    project.shell_agent("echo work > new.txt")
    project.devspace("run", project.ledger("- [ ] [T-1] Edit"))
    project.devspace("stop")
    with closing(connect(project.repo)) as db:
        first = (store := Store(db)).find("T-1")
        for serial in range(2, 250):
            (folder := first.worker.files.path.with_name(f"T-{serial}")).mkdir()
            (folder / "prompt.md").touch()
            store.save(replace(first, serial=serial, dropped=True, worker=replace(first.worker, folder=str(folder))))

    assert "249 landed tasks" in project.devspace("clean", "--yes").stdout

    assert not [*project.repo.data_dir.glob("workers/*/*"), *project.repo.data_dir.glob("trash/*")]


def test_kill_restore_retry_and_clean_lose_nothing(project):
    project.shell_agent("""
        if [ ! -e "$OUT/worked" ]; then
            echo c > c.txt; git add c.txt; git commit -qm 'Add c'
            echo edit >> a.txt; echo new > new.txt; echo ignored > run.log
            touch "$(git rev-parse --git-path index).lock" "$OUT/worked"
        fi
        touch "$OUT/started-$(git log -1 --format=%f)"
        exec sleep 300
    """)
    project.ledger("- [ ] [T-1] Edit")
    project.devspace("run", "sprints/s.md", "--detach")
    until((project.sandbox.path / "started-Add-c").exists, project.daemon_log)
    tree = project.worktree("T-1")

    project.devspace("kill", "T-1")
    assert not tree.exists()
    project.devspace("restore", "T-1")
    assert project.git("status", "-s", "--ignored", cwd=tree) == " M a.txt\n?? new.txt\n!! run.log"
    assert project.git("log", "-1", "--format=%s", cwd=tree) == "Add c"

    project.devspace("retry", "T-1")
    until((project.sandbox.path / "started-Add-files").exists, project.daemon_log)
    assert project.git("status", "-s", "--ignored", cwd=tree) == ""
    assert project.git("show", f"{project.task('T-1').saved_ref}:new.txt") == "new"

    project.devspace("kill", "T-1")
    assert list(tree.parent.glob("kept/*/run.log"))
    assert "run.log" in project.devspace("clean", "--yes").stdout
    assert not tree.parent.exists()
    project.devspace("restore", "T-1")
    assert (tree / "new.txt").read_text() == "new\n"


def test_guarded_workers_are_warned_then_sync_and_land_without_their_copies(project):
    project.write(".worktreeinclude", ".env\n")
    project.write(".env", "KEY=1\n")
    project.configure(gate={"union": ["NEWS.md"]}, setup="test -f .env")
    project.shell_agent(f"""
        echo $DEVSPACE_TASK | tee a.txt > NEWS.md
        git stash 2>> "$OUT/refused" || {REAL_GIT} stash 2>> "$OUT/refused" || :
        until grep -q 'Early warning.*a.txt' "$DEVSPACE_PROMPT_FILE"; do sleep 0.1; done
        git add -A; git commit -qm Work
        if [ $DEVSPACE_TASK = T-2 ]; then
            until git cat-file -e sprint/s:NEWS.md 2>/dev/null; do sleep 0.1; done
            devspace sync > "$OUT/sync" || echo both > a.txt
        fi
    """)
    project.ledger("- [ ] [T-1] One\n- [ ] [T-2] Two\n")
    project.devspace("run", "sprints/s.md")
    assert (project.sandbox.path / "refused").read_text().count(Advice.STASH) == 4
    assert "a.txt" in (project.sandbox.path / "sync").read_text()
    assert project.git("show", "sprint/s:a.txt", "sprint/s:NEWS.md") == "both\nT-2\nT-1"
    until(lambda: not project.git("branch", "--list", "devspace/*"), "the workers' branches to go")
    assert ".env" not in reachable(project, "--all")
