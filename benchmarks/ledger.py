"""How loading a ledger scales.

Loading is what the supervisor does with a saved ledger: read and validate the file, then work out the chain lengths.
The ledgers are random graphs in which each task has details, a file scope and up to three dependencies. The two sizes
take turns, and the best CPU time of each counts. Linear is a ratio of 10; "about ten times" is taken as at most 13.
A 5,000-long chain must also load, and give its whole length as the critical path.
"""

import random
import sys
import tempfile
import time
from pathlib import Path

from devspace.supervisor.ledger.graph import chain_lengths, critical_path
from devspace.supervisor.ledger.plans import forget_plan, read_ledger

SMALL, LARGE, CHAIN = 1_000, 10_000, 5_000
ROUNDS = 7
TARGET = 13


def random_ledger(size: int) -> str:
    chance = random.Random(size)
    lines = ["# Benchmark"]
    for number in range(size):
        depends = ", ".join(f"T-{other}" for other in chance.sample(range(number), min(number, chance.randint(0, 3))))
        lines.append(f"- [ ] [T-{number}] Build part {number} | depends: {depends} | files: src/part{number}/**")
        lines.append("  Keep the interface as it is, and add tests.")
    return "\n".join(lines)


def chain_ledger(size: int) -> str:
    return "- [ ] [T-0] Start\n" + "".join(f"- [ ] [T-{n}] Step | depends: T-{n - 1}\n" for n in range(1, size))


def seconds_to_load(path: Path) -> float:
    forget_plan(path)
    start = time.process_time()
    chain_lengths(read_ledger(path).tasks)
    return time.process_time() - start


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{name}.md") for name in ("small", "large", "chain")]
        for path, text in zip(paths, [random_ledger(SMALL), random_ledger(LARGE), chain_ledger(CHAIN)], strict=True):
            path.write_text(text)
        rounds = [[seconds_to_load(path) for path in paths] for _ in range(ROUNDS)]
        small, large, chain = map(min, zip(*rounds, strict=True))
        length = len(critical_path(read_ledger(paths[2]).tasks))
    print(f"{SMALL:,} tasks: {small * 1000:.0f} ms; {LARGE:,} tasks: {large * 1000:.0f} ms")
    print(f"ratio {large / small:.1f} (target: at most {TARGET})")
    print(f"a chain of {CHAIN:,}: {chain * 1000:.0f} ms, critical path {length:,} (target: {CHAIN:,})")
    return int(large / small > TARGET or length != CHAIN)


if __name__ == "__main__":
    sys.exit(main())
