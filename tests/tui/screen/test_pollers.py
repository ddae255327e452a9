import os

from devspace.supervisor.api import queue
from devspace.supervisor.config.schema import E2eSettings
from devspace.tui.screen.sources.pollers import LockReader


def test_unused_queues_are_not_read_again_until_their_folder_changes(monkeypatch, tmp_path):
    reads = []
    monkeypatch.setenv("DEVSPACE_LOCK_DIR", str(tmp_path))
    monkeypatch.setattr(queue, "read_queues", lambda: reads.append(1) or [])
    monkeypatch.setattr(queue, "find_runs", lambda settings: [])
    os.utime(tmp_path, (1000, 1000))
    read = LockReader()
    read.scan_at = float("inf")

    for _ in range(3):
        read(E2eSettings())
    assert len(reads) == 1

    (tmp_path / "e2e.0000abcd.ticket").touch()
    read(E2eSettings())
    assert len(reads) == 2
