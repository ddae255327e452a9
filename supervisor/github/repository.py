"""Which GitHub repository a git remote stands for, and how `gh` is run."""

import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence

from devspace.supervisor.core.pull_request import Repository
from devspace.supervisor.system.errors import DevspaceError
from devspace.supervisor.system.repo import Repo
from devspace.supervisor.system.secrets import GH_TOKENS
from devspace.supervisor.system.text import one_line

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


def find_base(repo: Repo, remote: str, environment: Mapping[str, str]) -> tuple[str, Repository]:
    """The repository that holds the issues and pull requests for work that is pushed to `remote`, and its remote.

    As gh chooses: `GH_REPO`, else the one picked with `gh repo set-default`, else by the remotes' names.
    """
    own = repository_at(repo, remote, environment)
    remotes = repo.git.run("remote").split("\n")
    preferred = [name for name in ("upstream", "github") if name in remotes]

    def behind(name: str) -> Repository | None:
        found = own if name == remote else _behind_remote(repo, name, environment)
        return found if found and found.host == own.host else None

    picks = repo.git.attempt("config", "--get-regexp", r"^remote\..*\.gh-resolved$").out
    name, picked = next(iter(re.findall(r"^remote\.(.*)\.gh-resolved (.+)", picks, re.MULTILINE)), ("", ""))
    if named := environment.get("GH_REPO") or (picked if picked != "base" else ""):
        wanted = _named(named, own.host)
        for name in (remote, *remotes):
            if (found := behind(name)) and _folded(found) == _folded(wanted):
                return name, found
        setting = "GH_REPO" if environment.get("GH_REPO") else "`gh repo set-default`"
        hint = f"Its branches have to be fetched. Run: git remote add NAME https://{wanted.host}/{wanted.full_name}"
        raise DevspaceError(f"{setting} names {wanted.full_name}, and no remote on {own.host} points to it.", hint)
    return next((one, found) for one in (*filter(None, [name]), *preferred, remote) if (found := behind(one)))


def repository_at(repo: Repo, remote: str, environment: Mapping[str, str]) -> Repository:
    require_gh(environment)
    if remote not in repo.git.run("remote").split("\n"):
        raise DevspaceError(f"There is no remote called {remote}.", "Add it, or set gate.remote.")
    if found := _behind_remote(repo, remote, environment):
        return found
    if named := environment.get("GH_REPO"):
        return _named(named, environment.get("GH_HOST") or "github.com")
    hint = "If it is on GitHub Enterprise, run: gh auth login --hostname HOST"
    raise DevspaceError(f"The remote {remote} is not a repository on GitHub.", hint)


def _named(text: str, default_host: str) -> Repository:
    """In gh's forms: OWNER/NAME, HOST/OWNER/NAME or a URL."""
    whole = text if ":" in text else f"https://{default_host}/{text}" if text.count("/") == 1 else f"https://{text}"
    if not (address := _ADDRESS.fullmatch(whole)):
        raise DevspaceError(f"{one_line(text)} is not the name of a repository.", "Set GH_REPO to OWNER/NAME.")
    return Repository(address["host"].lower(), address["owner"], address["name"])


def _folded(repository: Repository) -> tuple[str, str]:
    return repository.host, repository.full_name.casefold()


def _behind_remote(repo: Repo, remote: str, environment: Mapping[str, str]) -> Repository | None:
    """Like gh, by where `insteadOf` leads. Failing that, by the address as written: it may lead to a mirror."""
    leads_to = (("remote", "get-url", *option, "--", remote) for option in ((), ("--push",)))
    for question in (*leads_to, ("config", "--get", f"remote.{remote}.url")):
        if address := _ADDRESS.fullmatch(repo.git.attempt(*question).out):
            host = _known_host(address["host"].lower(), environment)
            if not host and "ssh" in (address["scheme"] or "ssh"):
                host = _known_host(_behind_alias(address["host"], environment), environment)
            if host:
                return Repository(host, address["owner"], address["name"])
    return None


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
