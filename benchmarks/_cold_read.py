"""The process that `transcripts` times. It is apart so that it imports nothing of the benchmark's own."""

import gc
import json
import os
import resource
import sqlite3
import sys
from pathlib import Path

from tests.supervisor.agents.claude.transcripts import Reader


def read_cold(folder):
    (state := folder / os.urandom(8).hex() / "devspace").mkdir(parents=True)
    db = sqlite3.connect(state / "state.db", isolation_level=None)
    db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
    reader = Reader(folder, db=db)
    reader.hook("SessionStart", source="resume")
    return reader


if __name__ == "__main__":
    gc.set_threshold(20_000)  # This and the last line are as in `devspace` itself.
    totals = read_cold(Path(sys.argv[1])).totals()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(json.dumps({"tokens": totals.tokens, "turns": totals.turns, "peak": peak}))
    gc.freeze()
