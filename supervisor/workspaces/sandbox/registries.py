"""Logins for private package registries: how one is left out of a setting, and which setting would let it in."""

import re
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase

from msgspec import Struct

from devspace.supervisor.system.secrets import is_credential

_LOGIN_IN_ADDRESS = re.compile(r"(https?://)[^\s/]+@")
_VARIABLE = re.compile(r"\$\{(\w+)\??\}")
# What package managers say when a registry does not know them, and the names of the files and variables with their
# logins. Many registries answer a stranger with 404.
_REFUSALS = {
    r"\bE40[134]\b|ENEEDAUTH|ERR_PNPM_FETCH_40[134]|YN00(33|41)": r"npm|yarn|NODE_AUTH",
    r"No matching distribution|lack of valid authentication|not found in the package registry": r"^(PIP|UV)_|/(pip|uv)/"
    r"|pip\.conf$|\.netrc$",
}


class Login(Struct, frozen=True, array_like=True):
    """One that is withheld, as the entry under [sandbox] that would pass it."""

    key: str
    value: str


def without_login(text: str) -> str:
    """The address stays. Without it, a private package would be looked for in the public registry."""
    return _LOGIN_IN_ADDRESS.sub(r"\1", text)


def screened(path: str, text: str, given: Collection[str]) -> tuple[str, list[Login]]:
    """A settings file less its logins, and those. One may be the name of a variable, which stays if that is `given`."""
    kept, logins = [], []
    for line in text.splitlines(keepends=True):
        if _holds_credential(line):
            variable = _VARIABLE.fullmatch(_split(line)[1].strip().strip("\"'"))
            if variable and any(fnmatchcase(variable[1], pattern) for pattern in given):
                kept.append(line)
                continue
            if not line.lstrip().startswith(("#", ";")):
                logins.append(Login("env", variable[1]) if variable else Login("read", path))
        if not _holds_credential(bare := without_login(line)):
            kept.append(bare)
    return "".join(kept), logins


def wanted_by(line: str, logins: Iterable[tuple[str, Login]]) -> Login | None:
    """The login that this line of output may be about. Each comes with the name of the file or variable that has it."""
    places = "|".join(place for refusal, place in _REFUSALS.items() if re.search(refusal, line))
    return next((login for place, login in logins if places and re.search(places, place, re.IGNORECASE)), None)


def _holds_credential(line: str) -> bool:
    name, value = _split(line)
    return is_credential(name, value) or is_credential("", line)


def _split(line: str) -> tuple[str, str]:
    name, _, value = line.partition("=" if "=" in line else ":")
    return name.strip(), value
