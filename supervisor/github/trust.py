"""Whose words on GitHub may reach an agent. For the other direction, see `system.mentions.defused`."""

from http import HTTPStatus
from urllib.parse import quote

from msgspec import Struct

from devspace.supervisor.github.client import GitHub, Refused
from devspace.supervisor.github.replies import User


class _Access(Struct, frozen=True):
    permission: str
    """GitHub reports each role as the one of admin, write, read and none that it builds on."""


class Writers:
    """Those with write access. It remembers each answer, so make one for each poll of GitHub: access can be revoked.

    `author_association` would save the request, but it is no permission: a collaborator may have only read access.
    """

    def __init__(self, github: GitHub) -> None:
        self._github = github
        self._known: dict[str, bool] = {}

    def include(self, user: User | None) -> bool:
        """Never a deleted account or a bot, which may be repeating anyone. Raises `Unavailable` rather than guess."""
        if user is None or user.type != "User":
            return False
        if user.login not in self._known:
            self._known[user.login] = self._ask(user.login)
        return self._known[user.login]

    def _ask(self, login: str) -> bool:
        try:
            access = self._github.get(f"collaborators/{quote(login, safe='')}/permission", _Access)
        except Refused as refused:
            if refused.code == HTTPStatus.NOT_FOUND:
                return False
            if refused.code != HTTPStatus.FORBIDDEN:
                raise
            # GitHub tells only those who can push. From a fork, that leaves the owner and the person running devspace.
            known = (self._github.repository.owner, self._github.get("/user", User).login)
            return login.casefold() in map(str.casefold, known)
        return access.permission in ("admin", "write")
