"""How long a hook keeps its agent waiting while 20 agents are busy.

A real supervisor runs 20 confined workers. Twenty real CLIs would measure this machine, so each is a small program
that does what Claude Code does in a turn: it waits 1 to 3 s for the model, appends the reply to its transcript, calls
PreToolUse, edits a file or not, appends the tool's result, and calls PostToolUse for an edit and PostToolBatch. It runs
the hook commands of its settings file through a shell, with the CLI's payloads, and times each from start to exit.
Transcripts are those of `transcripts`, and start at 1 MB. There are 30 turns each, once all have started.

The baseline is the same hook command with nobody to answer it, once in each turn: what starting a process costs on
this machine under that load. The supervisor must have counted every turn, and refused the one forbidden command.
"""

import json
import random
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.transcripts import turn
from tests.supervisor.agents.claude.transcripts import encoded
from tests.support.sandbox import Sandbox
from tests.support.waiting import until

WORKERS, EARLIER_TURNS, TURNS = 20, 80, 30
TARGET_MS = 50
COMMANDS = [
    "pytest -q tests/cart",
    "git status && git diff | head -50",
    "rg -n total src | sort",
    "npm test 2>&1 | tail",
]
AGENT = """
import json, os, re, subprocess, sys, time
from pathlib import Path

out, task = Path(sys.argv[1]), os.environ["DEVSPACE_TASK"]
options = dict(word.split("=", 1) for word in sys.argv if word.startswith("--") and "=" in word)
hooks = json.loads(Path(options["--settings"]).read_text())["hooks"]
log = Path.home() / ".claude/projects/w" / f"{options['--session-id']}.jsonl"
log.parent.mkdir(parents=True, exist_ok=True)
about = {"session_id": log.stem, "transcript_path": str(log), "cwd": os.getcwd(), "permission_mode": "dontAsk"}
calls = []
for kind, value in json.loads((out / f"{task}.steps").read_text().replace("WORKTREE", os.getcwd())):
    if kind == "wait":
        time.sleep(value)
    elif kind == "log":
        with log.open("a") as file:
            file.write(value)
    elif kind == "edit":
        Path(value).write_text(f"{time.time()}\\n")
    elif kind == "meet":
        (out / f"{task}.ready").touch()
        while len(list(out.glob("*.ready"))) < value:
            time.sleep(0.2)
        calls.clear()
    else:
        command = hooks[value["hook_event_name"]][0]["hooks"][0]["command"]
        if kind == "unanswered":
            command = re.sub(r"hook.py \\S+", "hook.py /dev/null", command) + " --no-wait"
        payload, began = json.dumps(about | value).encode(), time.perf_counter()
        done = subprocess.run(["/bin/sh", "-c", command], input=payload, capture_output=True, check=True)
        calls.append([kind, (time.perf_counter() - began) * 1000, done.stdout.decode()])
(out / f"{task}.draft").write_text(json.dumps(calls))
(out / f"{task}.draft").rename(out / f"{task}.calls")
time.sleep(600)
"""


def hook(name, **payload):
    return "hook", {"hook_event_name": name, **payload}


def steps(worker):
    chance = random.Random(worker)
    turns = [[*turn(worker * 1000 + number, chance)] for number in range(EARLIER_TURNS + TURNS)]

    def log(records):
        return "log", b"".join(map(encoded, records)).decode()

    yield hook("SessionStart", source="startup")
    yield from map(log, turns[:EARLIER_TURNS])
    yield hook("UserPromptSubmit", prompt="Do the task")
    yield "meet", WORKERS
    for number, (*asked, result) in enumerate(turns[EARLIER_TURNS:]):
        (block,), file = result["message"]["content"], f"WORKTREE/src/{worker}.py"
        call = {"tool_name": "Bash", "tool_input": {"command": chance.choice(COMMANDS) if number else "git stash"}}
        if edits := number % 3 == 2:
            call = {"tool_name": "Write", "tool_input": {"file_path": file, "content": block["content"]}}
        call["tool_use_id"] = block["tool_use_id"]
        done = call | {"tool_response": result["toolUseResult"]}
        yield from [("wait", chance.uniform(0.5, 1.5)), ("unanswered", hook("PreToolUse", **call)[1])]
        yield from [("wait", chance.uniform(0.5, 1.5)), log(asked), hook("PreToolUse", **call)]
        yield from [("edit", file), hook("PostToolUse", **done)] if edits else []
        yield from [log([result]), hook("PostToolBatch", tool_calls=[done])]


def measure(sandbox):
    project = sandbox.project(files={f"src/{number}.py": "pass\n" for number in range(200)})
    (out := sandbox.path / "out").mkdir()
    (out / "agent.py").write_text(AGENT)
    for worker in range(WORKERS):
        (out / f"T-{worker}.steps").write_text(json.dumps([*steps(worker)]))
    agent = {"cli": "claude", "command": [sys.executable, "-IS", str(out / "agent.py"), str(out)]}
    project.configure(workers=WORKERS, agent="busy", agents={"busy": agent}, permissions="unattended")
    project.configure(sandbox={"write": [str(out)]}, limits={"free_memory_mb": 0}, budget={"sprint_usd": 1000})
    project.ledger("".join(f"- [ ] [T-{worker}] Work\n" for worker in range(WORKERS)))
    project.devspace("run", "sprints/s.md", "--detach")
    until(lambda: len([*out.glob("*.ready")]) == WORKERS, lambda: project.overview().tasks)
    cpu = sum(project.supervisor().cpu_times()[:2])
    until(lambda: len([*out.glob("*.calls")]) == WORKERS, project.daemon_log, timeout=300)
    cpu = sum(project.supervisor().cpu_times()[:2]) - cpu
    assert project.json("spend")["total"]["turns"] == WORKERS * (EARLIER_TURNS + TURNS)
    calls = [call for file in out.glob("*.calls") for call in json.loads(file.read_text())]
    assert sum("deny" in reply for *_, reply in calls) == WORKERS
    return cpu, *([ms for kind, ms, _ in calls if kind == wanted] for wanted in ("hook", "unanswered"))


def main():
    with tempfile.TemporaryDirectory() as scratch:
        sandbox = Sandbox(Path(scratch))
        try:
            cpu, hooks, bare = measure(sandbox)
        finally:
            sandbox.close()
    print(f"{len(hooks)} hook calls, and {cpu / len(hooks) * 1000:.1f} ms of the supervisor's CPU for each")
    for name, percentile in (("median", 50), ("99th percentile", 99)):
        ours, baseline = (statistics.quantiles(times, n=100)[percentile - 1] for times in (hooks, bare))
        print(f"The {name}: {ours:.1f} ms against {baseline:.1f} ms unanswered, ratio {ours / baseline:.2f}")
    print(f"The slowest: {max(hooks):.0f} ms (target: a 99th percentile under {TARGET_MS} ms)")
    return 0 if ours < TARGET_MS else 1


if __name__ == "__main__":
    sys.exit(main())
