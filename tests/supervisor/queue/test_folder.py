import os
import shutil
import stat
import uuid
from unittest import mock

import pytest

from devspace.supervisor.queue import folder
from devspace.supervisor.system.errors import DevspaceError
from tests.support.waiting import until

OTHER_USER = 54321


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_the_default_place_ignores_tmpdir(sandbox, monkeypatch):
    monkeypatch.delenv("DEVSPACE_LOCK_DIR")
    assert str(folder.lock_dir()) == f"/tmp/devspace-locks-{os.getuid()}"


def test_files_are_private_and_keep_no_secrets(desk):
    secrets = ["API_TOKEN=hunter2", "true", "--password", "hunter2", "postgres://app:hunter2@db/x"]
    desk.run("lock", "db", "--", "env", *secrets, env={"SOME_KEY": "hunter2"})
    assert (mode(desk.locks), mode(desk.locks / "db.log")) == (0o700, 0o600)
    assert desk.log()[0]["command"] == "env API_TOKEN=*** true --password *** postgres://app:***@db/x"
    assert "hunter2" not in (desk.locks / "db.log").read_text()


@pytest.mark.parametrize("plant", [os.symlink, os.link, lambda _, path: os.mkfifo(path)])
def test_planted_files_are_neither_followed_nor_obeyed(desk, plant):
    victim = desk.path / "victim"
    victim.write_text("precious")
    desk.locks.mkdir()
    desk.locks.chmod(0o1777)
    for name in ("db.log", "db.lock", "db.0000000a.ticket", f"db.0000000a.bell-{0:020}"):
        plant(victim, desk.locks / name)
    (desk.locks / "db.0000000b.ticket").write_text('{"who": ' * 5000)
    desk.hold("a")
    assert "not logged" in desk.refused().stderr
    assert victim.read_text() == "precious"


@pytest.mark.root
def test_another_users_folder_or_link_is_refused(desk):
    desk.locks.mkdir(mode=0o777)
    os.chown(desk.locks, OTHER_USER, OTHER_USER)
    assert "belongs to another user" in desk.run("lock", "db", "--", "true", expect=2).stderr
    desk.locks.chmod(0o1777)
    folder.Folder(create=False).close()
    with mock.patch.object(folder, "default_dir", lambda: desk.locks), pytest.raises(DevspaceError, match="another"):
        folder.Folder(create=False)
    desk.locks.rmdir()
    desk.locks.symlink_to(desk.path)
    os.lchown(desk.locks, OTHER_USER, OTHER_USER)
    assert "is a link" in desk.run("lock", "db", "--", "true", expect=2).stderr
    assert list(desk.path.iterdir()) == []


@pytest.mark.root
def test_two_users_take_turns_in_a_folder_shared_on_purpose(desk):
    # The other user may enter this test's folders and read the interpreter, but gets no right to write.
    capability = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    other = ["setpriv", f"--reuid={OTHER_USER}", f"--regid={OTHER_USER}", "--clear-groups", *capability]
    desk.locks.mkdir()
    desk.locks.chmod(0o1777)
    desk.hold("a")
    waiter = desk.wait_in_line("b", under=other, command=["/usr/bin/id", "-u"])
    assert "held by `step a`" in desk.said("b")
    desk.finish("a")
    assert waiter.wait() == 0
    assert desk.said("b").endswith(f"{OTHER_USER}\n")
    assert desk.transitions()[-3:] == ["release a", "acquire -u", "release -u"]


def test_a_deleted_shared_folder_comes_back_shared(desk):
    desk.locks.mkdir()
    desk.locks.chmod(0o1777)
    desk.hold("a")
    shutil.rmtree(desk.locks, ignore_errors=True)
    (ticket,) = until(lambda: [path for path in desk.locks.glob("*.ticket") if path.stat().st_size])
    assert (mode(desk.locks), mode(ticket)) == (0o1777, 0o666)


def test_users_with_default_folders_of_their_own_still_exclude_each_other(desk):
    name = uuid.uuid4().hex
    desk.quick_clocks("from devspace.supervisor.queue import folder; folder.default_dir = folder.lock_dir")
    desk.hold("a", lock=name)
    elsewhere = {"DEVSPACE_LOCK_DIR": str(desk.path / "theirs")}
    refusal = desk.run("lock", name, "--no-wait", "--", "true", expect=3, env=elsewhere).stderr
    assert "held by `(unknown command)` (pid " in refusal
