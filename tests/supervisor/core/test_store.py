import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from devspace.supervisor.core import transitions
from devspace.supervisor.core.store import connect
from devspace.supervisor.core.task import Spec
from devspace.supervisor.daemon.recovery import open_store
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


def test_a_damaged_record_is_found_at_the_start_though_its_task_has_finished(project):
    store = open_store(project.repo)
    transitions.tick(store, store.add("s", Spec("T-1", "One"), 0))
    store.db.execute("UPDATE tasks SET record = '{}'")
    store.db.close()
    with closing((store := open_store(project.repo)).db):
        assert "damaged" in store.notices()["store"]
