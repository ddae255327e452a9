"""Which of the user's variables a confined command gets. The network is open, so only this keeps a token from use."""

import re
from collections.abc import Collection, Mapping
from fnmatch import translate
from functools import cache

from devspace.supervisor.system.secrets import GH_TOKENS, is_credential
from devspace.supervisor.workspaces.sandbox.registries import without_login

CERTIFICATES = """SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE GIT_SSL_CAINFO
    PIP_CERT NIX_SSL_CERT_FILE CARGO_HTTP_CAINFO npm_config_cafile""".split()  # noqa: SIM905
# Even with a password in them: nothing can be fetched without.
_PROXIES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
_SETTINGS = """PATH HOME USER LOGNAME SHELL TERM TERM_PROGRAM* TERMINFO* COLORTERM NO_COLOR FORCE_COLOR LANG
    LANGUAGE LC_* LOCALE_ARCHIVE TZ CI EDITOR VISUAL PAGER
    DEVSPACE_* GIT_* COMPOSE_PROJECT_NAME TURBO_CACHE_DIR NX_CACHE_DIRECTORY
    CC CXX CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CPATH LIBRARY_PATH LD_LIBRARY_PATH PKG_CONFIG_PATH MAKEFLAGS CMAKE_* NIX_*
    NODE_* NPM_CONFIG_* PNPM_* YARN_* COREPACK_* BUN_* NVM_* FNM_* VOLTA_* PLAYWRIGHT_* PUPPETEER_* CHROME_* CYPRESS_*
    PYTHON* PYTEST_* VIRTUAL_ENV CONDA_* PYENV_* PIP_* PIPENV_* POETRY_* UV_* CARGO_* RUST* MISE_* ASDF_*
    GOROOT GOFLAGS GOPROXY GOPRIVATE GOSUMDB GONOSUMDB GOTOOLCHAIN CGO_* JAVA_HOME SDKMAN_* RBENV_* GEM_* DOTNET_*"""
# Logins by another name, and caches, of which a sandbox has its own.
_WITHHELD = """GIT_ASKPASS GIT_SSH* GIT_CONFIG_GLOBAL GIT_CONFIG_COUNT GIT_CONFIG_KEY_* GIT_CONFIG_VALUE_*
    NPM_CONFIG_USERCONFIG PIP_CONFIG_FILE CARGO_HOME NPM_CONFIG_CACHE PIP_CACHE_DIR UV_CACHE_DIR POETRY_CACHE_DIR
    YARN_CACHE_FOLDER COREPACK_HOME *_STORE_DIR MISE_CACHE_DIR"""


def passed(environment: Mapping[str, str], named: Collection[str]) -> dict[str, str]:
    """Tools' settings, less any that holds a credential, and whatever is `named`. A name may have a `*`."""
    settings, withheld = (_any_of(tuple(names.split()), re.IGNORECASE) for names in (_SETTINGS, _WITHHELD))
    wanted = _any_of((*named, *CERTIFICATES))
    kept = {}
    for name, value in environment.items():
        if wanted.match(name) or name.lower() in _PROXIES:
            kept[name] = value
        elif (
            settings.match(name) and not withheld.match(name) and not is_credential(name, bare := without_login(value))
        ):
            kept[name] = bare
    return kept


def without_credentials(environment: Mapping[str, str], named: Collection[str]) -> dict[str, str]:
    """For a CLI's own sandbox, which has the user's home and caches, and so needs their settings."""
    wanted = _any_of((*named, *_PROXIES, *map(str.upper, _PROXIES)))
    return {
        name: value
        for name, value in environment.items()
        if wanted.match(name) or not is_credential(name, value) or name.startswith("GIT_CONFIG_KEY_")
    }


def blanked_tokens(environment: Mapping[str, str], named: Collection[str] = ()) -> dict[str, str]:
    """To lay over an environment, in a sandbox or not: gh's tokens as empty, but for those that are `named`."""
    wanted = passed(environment, named)
    return {name: "" for name in GH_TOKENS if name in environment and name not in wanted}


@cache
def _any_of(patterns: tuple[str, ...], flags: int = 0) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, patterns)), flags)
