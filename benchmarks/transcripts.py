"""What it costs to read a Claude Code transcript into the store.

The transcripts are made up, in the CLI's format: each turn is a request record, two lines for one reply, and a tool
result whose size is drawn from a log-normal distribution (median 3 kB) and which the CLI logs twice.

1. One new line: a reply is appended, read, priced and stored, at the end of 1 MB and of 100 MB. Medians of 300.
2. A cold read of 100 MB into a new store by a new process, Python's start included, beside `ccusage daily --offline` on
   the same file. Both must arrive at the same tokens. ccusage is installed from npm into .tools/. Once with the
   model's price as an earlier process has kept it, and once with the price list to load. Best of nine, taken in turn.
3. The peak memory of that process, for 100 MB against 1 MB.
"""

import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

from benchmarks._cold_read import read_cold
from devspace.supervisor.spend.prices import kept_file
from tests.supervisor.agents.claude.transcripts import OPUS, encoded, reply

CCUSAGE = "ccusage@20.0.20"
ROOT = Path(__file__).resolve().parents[1]
_SOURCE_LINE = '    assert "total" in cart.summary(items, currency="EUR"), f"missing in {cart}"\n'


def turn(number, chance):
    about = {"uuid": str(uuid.UUID(int=chance.getrandbits(128))), "sessionId": "c", "version": "2.1.358", "cwd": "/w"}
    call = {"type": "tool_use", "id": f"toolu_{number}", "name": "Bash", "input": {"command": "pytest -q tests/cart"}}
    usage = {"cache_read_input_tokens": chance.randrange(90_000), "cache_creation_input_tokens": chance.randrange(4000)}
    yield {"type": "api-request", "querySource": "repl_main_thread", "params": {"betas": ["a-beta-2026"] * 50}, **about}
    for block in ({"type": "text", "text": "Running the tests again to see what changed. " * 8}, call):
        yield reply(f"msg_{number}", 3, 250, number, content=[block], **usage) | about | {"requestId": f"req_{number}"}
    output = _SOURCE_LINE * round(min(chance.lognormvariate(8, 1), 30_000) / len(_SOURCE_LINE))
    result = {"type": "tool_result", "tool_use_id": call["id"], "content": output}
    yield {"type": "user", "message": {"content": [result]}, "toolUseResult": {"stdout": output}, **about}


def write_transcript(home, megabytes):
    folder = home / "projects/w"
    folder.mkdir(parents=True)
    chance, number = random.Random(0), 0
    with (folder / "c.jsonl").open("wb") as file:
        while file.tell() < megabytes * 10**6:
            file.writelines(map(encoded, turn(number := number + 1, chance)))
    return folder


def one_more_line(reader, number):
    reader.append(reply(f"new_{number}"))
    began = time.perf_counter()
    assert len(reader.follow()) == 1
    return time.perf_counter() - began


def timed(argv, environment=None):
    began = time.perf_counter()
    done = subprocess.run(argv, cwd=ROOT, env=environment, capture_output=True, check=True)
    return time.perf_counter() - began, json.loads(done.stdout)


def best_of_nine(*runs):
    rounds = [[run() for run in runs] for _ in range(9)]
    return [min(results, key=lambda result: result[0]) for results in zip(*rounds, strict=True)]


def cold_process(folder, first_use=False):
    if first_use:
        kept_file(OPUS).unlink(missing_ok=True)
    return timed([sys.executable, "-m", "benchmarks._cold_read", str(folder)])


def ccusage(home):
    """Its native program, without the Node.js script that would start it."""
    place = ROOT / ".tools" / CCUSAGE
    if not (place / "node_modules/ccusage").exists():
        print(f"Installing {CCUSAGE} from npm into .tools/", flush=True)
        quietly = ["--ignore-scripts", "--no-package-lock", "--no-audit", "--no-fund", "--silent"]
        subprocess.run(["npm", "install", "--prefix", str(place), *quietly, CCUSAGE], check=True)
    (program,) = place.glob("node_modules/@ccusage/*/bin/ccusage")
    program.chmod(0o755)
    environment = {"HOME": str(home), "CLAUDE_CONFIG_DIR": str(home)}
    return timed([str(program), "claude", "daily", "--offline", "--json"], environment)


def report(what, ours, baseline, unit, target):
    ratio = ours / baseline
    print(f"{what}: {ours:.2f} against {baseline:.2f} {unit}, ratio {ratio:.2f} (target: at most {target})")
    return ratio <= target


def main():
    with tempfile.TemporaryDirectory() as scratch:
        small, large = (write_transcript(Path(scratch, str(size)), size) for size in (1, 100))
        (first, _), (ours, read), (_, little), (theirs, counted) = best_of_nine(
            lambda: cold_process(large, first_use=True),
            lambda: cold_process(large),
            lambda: cold_process(small),
            lambda: ccusage(large.parents[1]),
        )
        assert read["tokens"] == counted["totals"]["totalTokens"], (read, counted["totals"])
        readers = [read_cold(folder) for folder in (large, small)]
        samples = [[one_more_line(reader, number) for reader in readers] for number in range(300)]
    at_large, at_small = (statistics.median(times) * 1000 for times in zip(*samples, strict=True))
    met = [
        report("One new line, at 100 MB and at 1 MB", at_large, at_small, "ms", 1.25),
        report(f"A cold read of 100 MB ({read['turns']} replies), and ccusage's", ours, theirs, "s", 2),
        report("The same at a model's first use, with the price list to load", first, theirs, "s", 2),
        report("Peak memory, for 100 MB and for 1 MB", read["peak"], little["peak"], "MB", 1.25),
    ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
