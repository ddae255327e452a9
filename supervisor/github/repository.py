"""Which GitHub repository a git remote stands for, and how `gh` is run."""

import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence

from devspace.supervisor.core.pull_request import Repository
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.repo import Repo
from devspace.supervisor.system.secrets import GH_TOKENS

GH_TIMEOUT = 60
_ADDRESS = re.compile(
    r"(?:(?P<scheme>[a-z+]+)://)?(?:[^/]*@)?(?P<host>\w[\w.-]*)(?(scheme)(?::\d+)?/|:/?)"
    r"(?P<owner>[\w.-]+)/(?P<name>[\w.-]+?)(?:\.git)?/?",
    re.ASCII,
)
_GITHUBS_OWN = re.compile(r"(?:www\.|ssh\.)?(github\.com|github\.localhost|[\w-]+\.ghe\.com)")
_DECORATIONS = ("CLICOLOR_FORCE", "GH_FORCE_TTY", "GH_DEBUG", "DEBUG")
_QUIET = {"GH_PROMPT_DISABLED": "1", "GH_NO_UPDATE_NOTIFIER": "1"}


def require_gh(environment: Mapping[str, str]) -> str:
    if gh := shutil.which("gh", path=environment.get("PATH")):
        return gh
    raise DevspaceError("The GitHub CLI, gh, is not installed.", "Install it, then run: gh auth login")


def run_gh(
    arguments: Sequence[str], environment: Mapping[str, str], stdin: bytes = b""
) -> subprocess.CompletedProcess[bytes]:
    plain = {name: value for name, value in environment.items() if name not in _DECORATIONS} | _QUIET
    argv = [require_gh(environment), *arguments]
    return subprocess.run(argv, input=stdin, env=plain, capture_output=True, timeout=GH_TIMEOUT)


def find_repository(repo: Repo, remote: str, environment: Mapping[str, str]) -> Repository:
    """The one that holds the issues and pull requests for work that is pushed to `remote`."""
    return repository_at(repo, base_remote(repo, remote, environment), environment)


def base_remote(repo: Repo, remote: str, environment: Mapping[str, str]) -> str:
    """As gh chooses: the remote picked with `gh repo set-default`, else `upstream`, else this one."""
    host = repository_at(repo, remote, environment).host
    picked = repo.git.attempt("config", "--get-regexp", r"^remote\..*\.gh-resolved$", "^base$").out
    for name in (*re.findall(r"^remote\.(.*)\.gh-resolved ", picked, re.MULTILINE), "upstream"):
        if any(found.host == host for found in _candidates(repo, name, environment)):
            return name
    return remote


def repository_at(repo: Repo, remote: str, environment: Mapping[str, str]) -> Repository:
    require_gh(environment)
    if remote not in repo.git.run("remote").split("\n"):
        raise DevspaceError(f"There is no remote called {remote}.", "Add it, or set gate.remote.")
    if found := next(_candidates(repo, remote, environment), None):
        return found
    hint = "If it is on GitHub Enterprise, run: gh auth login --hostname HOST"
    raise DevspaceError(f"The remote {remote} is not a repository on GitHub.", hint)


def _candidates(repo: Repo, remote: str, environment: Mapping[str, str]) -> Iterator[Repository]:
    """`insteadOf` may turn a short name into GitHub's address, or GitHub's address into a mirror's."""
    for question in (("config", "--get", f"remote.{remote}.url"), ("remote", "get-url", "--", remote)):
        if address := _ADDRESS.fullmatch(repo.git.attempt(*question).out):
            host = _known_host(address["host"].lower(), environment)
            if not host and "ssh" in (address["scheme"] or "ssh"):
                host = _known_host(_behind_alias(address["host"], environment), environment)
            if host:
                yield Repository(host, address["owner"], address["name"])


def _known_host(host: str, environment: Mapping[str, str]) -> str:
    if own := _GITHUBS_OWN.fullmatch(host):
        return own[1]
    if not host or host == environment.get("GH_HOST", "").lower():
        return host
    # Only a stored login counts: gh would send a token from the environment to any host at all.
    stored = {name: value for name, value in environment.items() if name not in GH_TOKENS}
    return "" if run_gh(["auth", "token", "--hostname", host], stored).returncode else host


def _behind_alias(alias: str, environment: Mapping[str, str]) -> str:
    """People with two accounts name GitHub in their ssh configuration. `ssh -G` only prints that."""
    if not (ssh := shutil.which("ssh", path=environment.get("PATH"))):
        return ""
    done = subprocess.run([ssh, "-G", alias], env=environment, input="", capture_output=True, text=True, timeout=30)
    return found[1] if (found := re.search(r"^hostname (\S+)", done.stdout, re.MULTILINE)) else ""
