import threading
from concurrent.futures import ThreadPoolExecutor

from devspace.supervisor.core.store import connect
from devspace.supervisor.system.repo import Repo


def test_several_can_be_the_first_to_open_a_store(tmp_path):
    together = threading.Barrier(6)

    def journal_mode(repo):
        together.wait()
        db = connect(repo)
        (mode,) = db.execute("PRAGMA journal_mode").fetchone()
        db.close()
        return mode

    with ThreadPoolExecutor(6) as pool:
        for number in range(20):
            assert set(pool.map(journal_mode, [Repo(tmp_path, tmp_path / str(number))] * 6)) == {"wal"}
