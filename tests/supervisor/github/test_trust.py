import pytest

from devspace.supervisor.github.client import Offline
from devspace.supervisor.github.replies import User
from devspace.supervisor.github.trust import Writers
from tests.supervisor.github.connecting import connect


def writers_among(project, *logins):
    writers = Writers(connect(project.repo, "origin", project.env))
    return [login for login in logins if writers.include(User(login))]


def test_only_write_access_counts(github, project):
    shop = github.host(project)
    shop.permissions["lead"] = "maintain"
    assert writers_among(project, "maintainer", "lead", "triager", "outsider", "ghost") == ["maintainer", "lead"]
    writers = Writers(connect(project.repo, "origin", project.env))
    assert not writers.include(None)
    assert not writers.include(User("maintainer", "Bot"))

    del shop.permissions["maintainer"]
    assert writers_among(project, "maintainer") == []
    github.offline = True
    with pytest.raises(Offline):
        writers_among(project, "lead")


def test_from_a_fork_only_the_owner_and_the_user_are_known(github, project):
    del github.host(project).permissions["me"]
    assert writers_among(project, "acme", "me", "outsider") == ["acme", "me"]
