"""The demo's scripted worker: a command agent that plays script.toml and reports made-up token counts."""

import json
import os
import subprocess
import sys
import time
import tomllib
from pathlib import Path
from typing import Any

TASK = os.environ["DEVSPACE_TASK"]
PACE = float(os.environ.get("DEMO_PACE", "1"))


def show(verb: str, subject: str) -> None:
    print(f"\x1b[36m●\x1b[0m \x1b[1m{verb}\x1b[0m {subject}", flush=True)


def report_turn(number: int) -> None:
    """Shaped like a real conversation, which reads its whole context again on every turn."""
    usage = {"input": 12, "output": 420, "cache_write": 2400 if number else 16000, "cache_read": 16000 * number}
    with Path(os.environ["DEVSPACE_USAGE_FILE"]).open("a") as file:
        print(json.dumps({"id": f"{TASK}-{time.time_ns()}", "model": "scripted", **usage}), file=file)


def has_landed(task: str) -> bool:
    log = subprocess.run(["git", "log", "sprint/demo"], capture_output=True, text=True, check=True).stdout
    return f"Devspace-Task: demo/{task}" in log


def play(step: dict[str, Any]) -> None:
    match step:
        case {"read": name}:
            show("Read", f"{name} ({len(Path(name).read_text().splitlines())} lines)")
        case {"write": name, "text": text}:
            show("Write", name)
            Path(name).write_text(text)
            print("".join(f"  \x1b[32m+ {line}\x1b[0m\n" for line in text.splitlines()[-2:]), end="", flush=True)
        case {"edit": name, "old": old, "new": new}:
            show("Edit", f"{name}: {old} → {new}")
            Path(name).write_text(Path(name).read_text().replace(old, new))
        case {"e2e": True}:
            show("Run", "devspace e2e -- python e2e.py")
            subprocess.run(["devspace", "e2e", "--", "python", "e2e.py"], check=True)
        case {"after": task}:
            while not has_landed(task):
                time.sleep(0.2)


def main() -> None:
    script = tomllib.loads(Path(__file__).with_name("script.toml").read_text("utf-8")).get(TASK)
    print("\x1b[7m Scripted demo worker \x1b[0m No model runs, and the tokens are made up.\n", flush=True)
    if script is None:
        show("Nothing", "is scripted for this task, so it ends with no change")
        time.sleep(10 * PACE)
        sys.exit(subprocess.run(["devspace", "done", "--no-change", "The demo has no script for it."]).returncode)
    handed_back = "fix" in script and script["handed_back"] in Path(os.environ["DEVSPACE_PROMPT_FILE"]).read_text(
        "utf-8"
    )
    if handed_back:
        show("Handed back", f"by the gate, which met an {script['handed_back']}")
    for number, step in enumerate(script["fix" if handed_back else "steps"], len(script["steps"]) * handed_back):
        report_turn(number)
        time.sleep(PACE)
        play(step)
    show("Done", script["summary"])
    open_points = ["--open", script["open"]] if "open" in script else []
    sys.exit(subprocess.run(["devspace", "done", script["summary"], *open_points]).returncode)


if __name__ == "__main__":
    main()
