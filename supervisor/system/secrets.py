"""What a secret is, and the one way to take it out of a text.

A process knows the secrets of its own environment, and of each environment and file that it is shown with `learn` and
`learn_files`. It never forgets one and never writes one down. Tokens and keys of a well-known shape need no learning.
"""

import contextlib
import os
import re
import threading
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from pathlib import Path, PurePosixPath
from urllib.parse import quote, unquote

_LARGEST_FILE = 256 * 1024

_FILES = """.env .env.* *.env .dev.vars .netrc _netrc .pgpass .pypirc .git-credentials id_rsa id_dsa id_ecdsa id_ed25519
    master.key *.p12 *.pfx *.tfstate *.tfstate.backup .credentials.json client_secret*.json""".split()  # noqa: SIM905
_TEMPLATES = r"example|sample|template|\.tmpl|\.tpl|\.dist|defaults?\b|schema|\.(?:md|[cm]?[jt]s|py|enc|gpg|age|vault)$"

_SECRET_NAME = (
    r"(?:token|secret|passw(?:or)?d|passphrase|credential|apikey)(?:_|$)"
    r"|(?:^|_)(?:key|pass|pw|pat|auth|secrets|credentials|cookie|salt|webhook)(?:_|$)|_pwd$"
)
# A name is about its last word: AUTH_BACKEND names a backend, and PASSWORD_HASHER a hasher.
_TOPIC_NAME = (
    r"^(?!.*(?:secret|pass|pw|credential|salt|api_?key|(?:token|key|pat|auth|cookie|webhook)(?:_\d+)?$))"
    r"|_(?:hasher|algorithm|alg|backend|store|storage|manager|engine|driver|policy|length|expiry|timeout|region|field)$"
)
_WORDS_AND_NUMBERS = r"(?:(?:\d{1,10}[a-z]{0,8}|[A-Za-z]{1,19}(?:\d{1,3}[a-z]{0,2})?)(?:[-_.,/ ]|$))++"
_PLAIN_NAME = (
    r"(?:^|_)(?:public|publishable)_|^git_config_key_|^gpg_key$|(?:cache|idempotency|partition|primary|sort)_key"
    r"|_(?:file|path|dir|id|name|user|username|sock|host|domain|helper|type|mode|method|provider|header|prefix|ttl)$"
)
_COMMON_WORDS = """a abc access admin anthropic api app auth bar change changeit changeme ci client database db default
    demo dev development disabled django docker dummy enabled example fake false foo goes guest here in insecure is it
    jwt key local localhost me minio minioadmin mock mongo my mypassword mysecret mysecretpassword mysql needed no none
    not null openai optional pass passwd password placeholder please postgres postgresql production pw pwd rabbitmq real
    redacted redis replace required root sample secret set sk some super test testing the this todo token true
    undefined unset unused user username value your"""

GH_TOKENS = ("GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
"""The variables that gh logs in with."""

_TOKENS = (
    r"gh[pousr]_[A-Za-z0-9]{36,}|github_pat_\w{50,}|glpat-[\w-]{20,}|npm_[A-Za-z0-9]{36,}|pypi-AgE[\w-]{50,}"
    r"|sk-(?:ant|proj|svcacct|admin|or)-[\w-]{32,}|sk-[A-Za-z0-9]{40,}|[sr]k_live_[A-Za-z0-9]{20,}|hf_[A-Za-z0-9]{34,}"
    r"|xox[abeprs]-\d[A-Za-z0-9-]{20,}|xapp-\d-[A-Za-z0-9-]{20,}|hooks\.slack\.com/services/T\w+/B\w+/\w{20,}"
    r"|A[KS]IA[A-Z0-9]{16}\b|AIza[\w-]{35}|ya29\.[\w-]{40,}|SG\.[\w-]{22}\.[\w-]{43}"
)
_TOKEN = rf"(?<![A-Za-z0-9])(?:{_TOKENS})"
# Its lines may be joined by spaces or by a written-out \n, and its end may have been cut off.
_PRIVATE_KEY = (
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?:\s|\\+[rn]|[\w-]+: [\w,.-]+){0,40}+"
    r"(?P<body>[A-Za-z0-9+/]{32,}+)(?:(?:\s|\\+[rn])++[A-Za-z0-9+/=]{32,}+)*+"
    r"(?:(?:[\sA-Za-z0-9+/=]|\\+[rn]){0,80}+-----END [A-Z ]{0,30}-----)?"
)
_URL_PASSWORD = r"(://[^\s:/@]{0,200}:)([^\s/'\"]{1,500})(?=@[\w\[])"
_LOCAL_HOST = r"[^.]*|127\..*|0\.0\.0\.0|(?:.*\.)?(?:example(?:\.\w+)?|test|invalid|local|localhost)"
_WEB_TOKEN = r"\beyJ[\w-]{10,}+\.eyJ[\w-]{10,}+\.[\w-]{20,}"
_SETTING = (
    r"""(?m)(?<![\w.-])([\w.-]++)["']?"""
    r"""(?:[ \t]*[=:][ \t]*(?:"([^"]*)"|'([^']*)'|([^\s(),]+)[ \t\r]*(?: #.*)?$)|=(\S.*?)[ \t\r]*(?: #.*)?$)"""
)

_learning = threading.Lock()
_learned: dict[str, str] = {}
"""Each value with its name, the longest first. Replaced, never changed, so that any thread may read it."""


def is_secret_file(path: str) -> bool:
    """Whether a file of this name is there to hold secrets, as `.env` is and `.env.example` is not."""
    name = PurePosixPath(path).name.lower()
    return any(fnmatchcase(name, pattern) for pattern in _FILES) and not re.search(_TEMPLATES, name)


def is_credential(name: str, value: str) -> bool:
    """Whether a tool's setting is a login. Wider than what is masked, as leaving one out does little harm."""
    words = re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)).lower()
    in_address = re.search(r"https?://[^\s/@]+@", f"{name} {value}")
    return bool(in_address or re.search(_SECRET_NAME, words) or re.search(_TOKEN, value))


def learn(environment: Mapping[str, str]) -> None:
    _learn(list(environment.items()))


def learn_files(folder: Path, paths: Iterable[str]) -> None:
    """Learn the settings in these files, such as the copied `.env`. One that is missing or large is passed over."""
    for path in (folder / path for path in paths):
        with contextlib.suppress(OSError):
            if path.is_file() and (found := path.stat()).st_size <= _LARGEST_FILE:
                _learn_file(path, (found.st_mtime_ns, found.st_size))


def learn_folder(folder: Path) -> None:
    """Learn the secret files at the top of a project. An agent can read them there, copied or not."""
    with contextlib.suppress(OSError):
        learn_files(folder, filter(is_secret_file, (path.name for path in folder.iterdir())))


def mask(text: str) -> str:
    """The text with `[NAME]` in place of each secret. Mask before cutting: half a secret is not recognised."""
    if not text:
        return text
    if "PRIVATE KEY" in text:
        text = re.sub(_PRIVATE_KEY, "[private key]", text)
    for value, name in _known().items():
        if value in text:
            text = re.sub(_occurrence(value), f"[{name}]", text)
    text = re.sub(_TOKEN, lambda found: found[0] if _is_made_up(found[0]) else "[token]", text)
    if "eyJ" in text:
        text = re.sub(_WEB_TOKEN, "[token]", text)
    if "://" in text:
        text = re.sub(_URL_PASSWORD, lambda found: found[0] if _is_common(found[2]) else f"{found[1]}[password]", text)
    return text


def find(text: str) -> dict[str, str]:
    """The secrets that no commit may add, each with words for it that are safe to show.

    Stricter than `mask`: a web token, or a simple or local password in a URL, is as likely to be a test's own.
    """
    found = {token: "an access token" for token in re.findall(_TOKEN, text) if not _is_made_up(token)}
    found |= {key["body"]: "a private key" for key in re.finditer(_PRIVATE_KEY, text)}
    for _, password, host in re.findall(rf"{_URL_PASSWORD}@([\w.-]*)", text):
        is_generated = _looks_random(password) or re.fullmatch(r"[0-9a-f]{32,}", password)
        if is_generated and not (_is_made_up(password) or re.fullmatch(_LOCAL_HOST, host.lower())):
            found[password] = "a password in a URL"
    for value, name in _known().items():
        if value in text and re.search(_occurrence(value), text):
            found[value] = f"the value of {name}"
    return found


def find_settings(text: str) -> dict[str, str]:
    """As `find`, for the text of a secret file that nobody has learned."""
    return {value: f"the value of {name}" for value, name in _secrets_among(_settings(text)).items()}


def _known() -> dict[str, str]:
    _learn_own_environment()
    return _learned


@cache
def _learn_own_environment() -> None:
    learn(os.environ)


@cache
def _learn_file(path: Path, _version: object) -> None:
    text = path.read_text("utf-8-sig", "replace")
    _learn(_settings(text) or [(path.name, text.strip())])


def _learn(settings: list[tuple[str, str]]) -> None:
    global _learned
    found = _secrets_among(settings)
    with _learning:
        _learned = dict(sorted((found | _learned).items(), key=lambda item: -len(item[0])))


def _settings(text: str) -> list[tuple[str, str]]:
    return [(name, "".join(value)) for name, *value in re.findall(_SETTING, text)]


def _secrets_among(settings: list[tuple[str, str]]) -> dict[str, str]:
    found = {value: re.sub(r"[^\w.-]", "", name) for name, text in settings for value in _secrets_in(name, text)}
    # A password that is also the name of the user, the database or the project cannot be told from ordinary text.
    plain = " ".join(text for name, text in settings if not _secrets_in(name, text))
    return {value: name for value, name in found.items() if not (_is_word(value) and value in plain)}


@lru_cache(1024)
def _secrets_in(name: str, value: str) -> frozenset[str]:
    """The secret parts of one setting, in each form that they are likely to be printed in."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[.-]", "_", name).lower()
    value = value.strip()
    parts = [password for _, password in re.findall(_URL_PASSWORD, value)]
    parts += re.findall(r"(?i)[?&; ](?:password|pwd|token|api_?key|accountkey)=([^&;\s]+)", value)
    if _is_plain(words, value):
        pass
    elif "://" in value:
        if re.search(_SECRET_NAME, words):
            parts += filter(_looks_random, re.findall(r"[\w-]+", value))
    elif "\n" in value or "\\n" in value:
        if re.search(_SECRET_NAME, words):
            parts += [value, *re.findall(r"[A-Za-z0-9+/]{32,}", value.replace("\\n", "\n"))]
    elif re.search(_SECRET_NAME, words) or (re.fullmatch(r"[\w+/=.-]+", value) and _looks_random(value)):
        parts.append(value)
    rare = (one for one in parts if len(one) >= (8 if one.isalpha() or one.isdigit() else 6) and not _is_common(one))
    return frozenset(form for one in rare for form in (one, unquote(one), quote(one, safe="", errors="replace")))


def _is_plain(name: str, value: str) -> bool:
    """A setting about secrets, or the path of one."""
    is_option = re.search(_TOPIC_NAME, name) and re.fullmatch(_WORDS_AND_NUMBERS, value)
    return bool(
        is_option or re.search(_PLAIN_NAME, name) or re.fullmatch(r"(?:~|\.{0,2})(?:/[\w.@ -]{1,24})+/?", value)
    )


def _looks_random(value: str) -> bool:
    """Not so a commit's id, which has no capitals."""
    runs = re.findall(r"[A-Za-z0-9]{20,}", value)
    return any(all(re.search(kind, run) for kind in ("[a-z]", "[A-Z]", r"\d\D+\d")) for run in runs)


def _is_word(value: str) -> bool:
    return len(value) < 16 and bool(re.fullmatch(r"[A-Za-z_-]+", value))


def _occurrence(value: str) -> str:
    """A short value counts only where it stands alone."""
    return re.escape(value) if len(value) >= 12 else rf"(?<![A-Za-z0-9]){re.escape(value)}(?![A-Za-z0-9])"


def _is_common(value: str) -> bool:
    """A default, a placeholder or a reference to a variable: `postgres`, `your-key-here`, `${PASSWORD}`."""
    if re.fullmatch(r"\$[A-Z_]+|[$#%]?[{<\[(].*[}>\])]s?|%s|[\d.]{1,7}|0?1234567890?|12345678|(.)\1*", value):
        return True
    words = re.findall(r"[^\W\d_]+", value.lower())
    known = all(word in _COMMON_WORDS.split() or set(word) == {"x"} for word in words)
    return bool(words) and known and len(re.findall(r"\d", value)) <= 3


def _is_made_up(token: str) -> bool:
    """As in documentation: a row of one letter, or the word "example"."""
    return bool(re.search(r"(?i)example|(\w)\1{11}", token))
