import json
import shutil
import signal
import subprocess

import pytest

from tests.support.agents import NOTES_ITS_START, PATIENT, WRITES_A_FILE, await_start, is_alive, let_go, started, states
from tests.support.sandbox import DEVSPACE, ROOT
from tests.support.waiting import until


def test_a_dependent_starts_from_its_dependencies_work_and_summaries(project):
    project.shell_agent("""
        case $DEVSPACE_TASK in
        T-1) devspace done 'prices are in cents' --open 'no tests yet' --no-change 'only read' ;;
        T-2) echo two > two.txt ;;
        T-3) cp two.txt three.txt; cp "$DEVSPACE_PROMPT_FILE" "$OUT/prompt" ;;
        esac
    """)
    ledger = project.ledger("""
        # Shop
        Mind the rounding.

        - [ ] [T-1] Research
        - [ ] [T-2] Build
        - [ ] [T-3] Use both | depends: T-1, T-2 | files: three.txt
          Copy $HOME `as is`.
        - [x] [T-4] An unrelated secret
    """)
    head = project.git("rev-parse", "HEAD")

    project.devspace("run", ledger)

    assert project.git("show", "sprint/s:three.txt") == "two"
    assert sorted(project.landed()) == ["s/T-1", "s/T-2", "s/T-3"]
    assert ledger.read_text().count("[x]") == 4
    prompt = (project.sandbox.path / "prompt").read_text()
    for expected in ("prices are in cents", "no tests yet", "Mind the rounding.", "Copy $HOME `as is`.", "three.txt"):
        assert expected in prompt
    assert "unrelated secret" not in prompt
    assert project.git("rev-parse", "HEAD") == head
    assert project.git("status", "--porcelain").split("\n") == ["?? devspace.toml", "?? sprints/"]
    assert len(project.git("worktree", "list").splitlines()) == 1
    until(lambda: not project.sandbox.processes(), "the idle supervisor and its tmux server to exit")
    status = project.json("status")
    assert status["supervisor"] is None
    assert {task["state"] for task in status["tasks"]} == {"landed"}
    assert [entry["kind"] for entry in project.json("log", "T-2")] == ["ready", "running", "landing", "landed"]


def test_workers_get_their_own_ports_setup_and_the_starters_environment(project):
    project.commit({".devspace/templates/CLAUDE.md": "Ours: $title on $port\n"})
    project.shell_agent("""
        echo "$DEVSPACE_PORT $(cat made-by-setup) $SECRET ${SLACK_BOT_TOKEN-none} $(cat ../CLAUDE.md)" >> "$OUT/seen"
        until [ "$(wc -l < "$OUT/seen")" = 2 ]; do sleep 0.05; done
        touch "$DEVSPACE_TASK.txt"
    """)
    project.configure(setup="echo ready > made-by-setup")
    ledger = project.ledger("- [ ] [T-1] One\n- [ ] [T-2] Two\n")
    project.devspace("clean", "-y")
    project.env |= {"SECRET": "s3cr3t-value", "SLACK_BOT_TOKEN": "xoxb-1"}

    project.devspace("run", ledger)

    seen = [line.split() for line in (project.sandbox.path / "seen").read_text().splitlines()]
    assert abs(int(seen[0][0]) - int(seen[1][0])) >= 10
    assert all(line[1:5] == ["ready", "s3cr3t-value", "none", "Ours:"] and line[-1] == line[0] for line in seen)
    stored = [path for folder in (project.repo.state_dir, project.repo.data_dir) for path in folder.rglob("*")]
    assert not [path for path in stored if path.is_file() and b"s3cr3t-value" in path.read_bytes()]


def test_a_failure_blocks_its_dependents_and_only_it_is_retried(project):
    project.shell_agent(
        NOTES_ITS_START + WRITES_A_FILE + '[ $DEVSPACE_TASK != T-1 ] || [ -e "$OUT/go" ] || { echo no luck; exit 7; }'
    )
    ledger = project.ledger("- [ ] [T-1] Fails\n- [ ] [T-2] Needs it | depends: T-1\n- [ ] [T-3] Apart\n")

    project.devspace("run", ledger, expect=1)
    assert states(project) == {"T-1": "failed", "T-2": "blocked", "T-3": "landed"}
    assert "status 7: no luck" in project.task("T-1").reason

    let_go(project)
    project.devspace("retry", "--failed")
    project.devspace("run", ledger)
    assert sorted(started(project)) == ["T-1", "T-1", "T-2", "T-3"]


def test_a_failing_setup_fails_the_task_before_the_agent_runs(project):
    project.shell_agent(NOTES_ITS_START)
    project.configure(setup="echo no registry; exit 3")
    project.devspace("run", project.ledger("- [ ] [T-1] One\n"), expect=1)
    assert "setup exited with status 3" in project.task("T-1").reason
    assert not started(project)


def test_a_question_waits_for_a_person_and_the_answer_continues_the_work(project):
    project.shell_agent("""
        if grep -q 'use teal' "$DEVSPACE_PROMPT_FILE"; then echo teal >> colour.txt
        else echo draft > colour.txt; devspace blocked 'Which colour?'; fi
    """)
    project.configure(alerts={"command": f'echo "$DEVSPACE_MESSAGE" >> {project.sandbox.path}/alerts'})
    ledger = project.ledger("- [ ] [T-1] Paint\n")

    assert "devspace send s/T-1" in project.devspace("run", ledger, expect=4).stdout
    assert (project.task("T-1").state, project.task("T-1").reason) == ("waiting", "Which colour?")

    project.devspace("send", "T-1", "use teal")
    project.wait("T-1", "landed")
    assert project.git("show", "sprint/s:colour.txt") == "draft\nteal"
    alerts = project.sandbox.path / "alerts"
    until(lambda: "s is finished" in alerts.read_text(), "the last alert")
    assert alerts.read_text().count("s/T-1 waiting: Which colour?") == 1


@pytest.mark.parametrize("how", ["stop", "Ctrl-C"])
def test_pausing_ends_the_agents_and_keeps_their_work(project, how):
    project.shell_agent("echo run >> runs.txt\n" + PATIENT)
    ledger = project.ledger("- [ ] [T-1] One\n- [ ] [T-2] Two\n")
    with project.start("run", ledger, "--workers", 1) as run:
        agent = await_start(project, "T-1")
        if how == "stop":
            project.devspace("stop")
            assert project.supervisor() is None
        else:
            run.send_signal(signal.SIGINT)
        assert run.wait() == 4
    assert not is_alive(agent)
    assert states(project) == {"T-1": "paused", "T-2": "ready"}

    project.ledger("- [ ] [T-1] One\n")
    let_go(project)
    project.devspace("run", ledger)
    assert project.git("show", "sprint/s:runs.txt") == "run\nrun"


def test_overlapping_runs_from_cron_do_each_task_once(project):
    project.shell_agent(PATIENT)
    ledger = project.ledger("- [ ] [T-1] 日本語\n- [ ] [T-2] Two\n")
    bare = {name: project.env[name] for name in ("HOME", "DEVSPACE_LOCK_DIR")} | {
        "PATH": project.env["PATH"].split(":", 2)[2]
    }
    options = {"cwd": project.root, "env": bare, "stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
    runs = [subprocess.Popen([DEVSPACE, "run", ledger], **options) for _ in range(3)]
    await_start(project, "T-2")
    let_go(project)
    outputs = [run.communicate()[0] for run in runs]
    assert [run.returncode for run in runs] == [0, 0, 0]
    assert sorted(started(project)) == ["T-1", "T-2"]
    assert not any(b"\x1b" in output for output in outputs)


def test_awkward_names_stay_text(sandbox):
    project = sandbox.project("C#Sharp it's; $(here)")
    project.shell_agent(WRITES_A_FILE)
    ledger = project.ledger(
        "- [ ] [T-1] #(touch pwned) $(touch pwned) [/x] \x1b]0;title\x07 ends;\n", name="my sprint..v2"
    )
    output = project.devspace("run", ledger).stdout
    assert "\x1b" not in output
    assert project.git("show", f"{project.json('status')['sprints'][0]['target']}:T-1.txt") == "T-1"
    assert not list(sandbox.path.rglob("pwned"))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("no repository", "not in a git repository"),
        ("no commits", "no commits"),
        ("no tmux", "tmux is not installed"),
        ("no agent", "was not found"),
        ("broken config", "workers"),
        ("no ledger", "s.md"),
        ("nowhere for worktrees", "XDG_DATA_HOME"),
    ],
)
def test_a_bad_set_up_is_one_message_and_starts_nothing(project, fault, message):
    project.shell_agent(NOTES_ITS_START)
    ledger = project.ledger("- [ ] [T-1] One\n")
    folder = project.sandbox.home if fault == "no repository" else project.root
    if fault == "no commits":
        project.git("checkout", "-q", "--orphan", "empty")
    elif fault == "no tmux":
        (project.sandbox.bin / "git").symlink_to(shutil.which("git"))
        project.env["PATH"] = str(project.sandbox.bin)
    elif fault == "no agent":
        project.configure(agents={"sh": {"command": ["no-such-agent"]}})
    elif fault == "broken config":
        project.configure(wrokers=2)
    elif fault == "no ledger":
        ledger.unlink()
    elif fault == "nowhere for worktrees":
        project.env["XDG_DATA_HOME"] = str(project.root / "README.md")

    refused = project.devspace("run", ledger, expect=2, cwd=folder)

    assert message in refused.stderr
    assert "Traceback" not in refused.stderr
    assert not project.repo.state_dir.exists()


@pytest.mark.trial
@pytest.mark.parametrize("example", sorted((ROOT / "sprints").glob("*.md")), ids=lambda path: path.stem)
def test_the_example_sprints_run(project, example):
    project.shell_agent("devspace done --no-change 'Only an example'")
    ledger = project.ledger(example.read_text())
    tasks = json.loads(project.devspace("tasks", ledger, "--json").stdout)
    project.devspace("run", ledger, expect=4 if any(task["external"] for task in tasks) else 0)
    assert states(project) == {task["id"]: "held" if task["external"] else "landed" for task in tasks}
