"""Runs every benchmark in turn. Exits 1 if any misses its target."""

import subprocess
import sys
from pathlib import Path

names = [path.stem for path in sorted(Path(__file__).parent.glob("[a-z]*.py")) if "__main__" in path.read_text()]
missed = []
for name in names:
    print(f"\n== {name}", flush=True)
    if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode:
        missed.append(name)
sys.exit(f"Missed: {', '.join(missed)}" if missed else 0)
