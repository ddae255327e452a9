from devspace.supervisor.api.client import Client
from devspace.supervisor.system.locks import locked
from devspace.supervisor.system.repo import private_dir
from devspace.supervisor.workspaces import trash
from tests.support.waiting import until


def tree_of(data, count):
    (tree := private_dir(data) / "gate/worktree").mkdir(parents=True)
    for number in range(count):
        (tree / str(number)).touch()
    return tree


def test_a_large_tree_is_deleted_after_its_name_is_free_and_no_link_is_followed(project, monkeypatch):
    monkeypatch.setattr(trash, "MANY_FILES", 3)
    data = project.repo.data_dir
    tree = tree_of(data, 4)
    project.write("mine", "")
    (tree / "link").symlink_to(project.root)
    with locked(private_dir(data / "trash")):
        trash.throw_away(tree)
        assert not tree.exists() and len(list(data.glob("trash/*/*"))) == 5
    until(lambda: not any(data.glob("trash/*")) and not project.sandbox.processes())
    assert (project.root / "mine").exists()


def test_a_small_tree_goes_at_once_and_a_new_supervisor_deletes_what_a_reboot_left(project):
    data = project.repo.data_dir
    trash.throw_away(tree_of(data, 4))
    assert [path.name for path in data.rglob("*")] == ["gate"]
    (data / "trash/1/left").mkdir(parents=True)
    Client(project.repo).connect_pid()
    until(lambda: not any(data.glob("trash/*")))
