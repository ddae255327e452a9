from devspace.supervisor.github.client import GitHub
from devspace.supervisor.github.repository import find_base


def connect(repo, remote, environment):
    return GitHub(repo, find_base(repo, remote, environment)[1], environment)
