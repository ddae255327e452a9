import re
import subprocess
import sys

import pytest

from devspace.supervisor.config.loading import config_files, load_config
from devspace.supervisor.config.schema import AgentSettings, Config, GateSettings, Price
from devspace.supervisor.config.validation import all_keys
from devspace.supervisor.system.errors import DevspaceError
from tests.support.sandbox import ROOT


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "user"))

    def load(own=None, users=None, encoding="utf-8"):
        for path, text in zip(config_files(tmp_path), (users, own), strict=True):
            if text is not None:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(text.encode(encoding))
        return load_config(tmp_path)

    return load


def test_no_file_or_an_empty_one_gives_the_defaults(load):
    assert load() == load("") == Config()


def test_tables_are_merged_key_by_key_and_lists_are_replaced(load):
    users = """workers = 2\nsetup = "x"\ncopy = ["a"]\n[gate]\ncheck = "theirs"\nattempts = 5
        [agents.mine]\ncommand = ["run", ""]\n[prices.m]\ninput = 1"""
    own = 'setup = ""\ncopy = ["b"]\n[gate]\ncheck = "ours"\n[agents.mine]\nmodel = "m"\n[prices.m]\noutput = 0'
    assert load(own, users) == Config(
        workers=2,
        copy=("b",),
        gate=GateSettings(check="ours", attempts=5),
        agents={"mine": AgentSettings(command=("run", ""), model="m")},
        prices={"m": Price(1, 0)},
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp932"])
def test_a_file_as_editors_save_it(load, encoding):
    assert load('# 設定\r\nsetup = """echo 表示\r\necho b"""\r\n', encoding=encoding).setup == "echo 表示\necho b"


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("wokers = 2", "`wokers` is an unknown key.\nDid you mean `workers`?"),
        ("Workers = 2", "Did you mean `workers`?"),
        ("[gate]\nchek = 'x'", "`gate.chek` is an unknown key.\nDid you mean `check`?"),
        ("[gates]", "Did you mean `gate`?"),
        ("check = 'x'", "`gate.check`? It belongs under [gate]"),
        ("[gate]\nworkers = 2", "above the first [table]"),
        ("[agents.mine]\ncomand = ['x']", "`agents.mine.comand`"),
        ("zzz = 1", "Use one of: workers"),
        ("workers = '4'", "`workers` must be a whole number, not '4'"),
        ("workers = true", "must be a whole number, not true"),
        ("workers = 2.5", "whole number"),
        ("workers = 0", "at least 1"),
        ("[budget]\ntask_usd = 0", "`budget.task_usd` must be a number above 0"),
        ("[budget]\ntask_usd = nan", "above 0"),
        ("[budget]\nsprint_usd = inf", "at most"),
        ("[gate]\nreview = 'false'", "true or false"),
        ("[gate]\ncheck = ['npm', 'test']", "must be text"),
        ("gate = 'npm test'", "must be a table"),
        ("copy = '.env'", "must be a list"),
        ("copy = ['../secret']", "outside the repository"),
        ("permissions = 'all'", "'inherit' or 'unattended'"),
        ("agent = 'cladue'", "Did you mean `claude`?"),
        ("[agents.mine]", "`agents.mine` has no command"),
        ("[agents.mine]\ncommand = ['']", "no empty entry"),
        ("[agents.mine]\ncommand = 'run --flag'", '["program", "--flag"]'),
        ("[gate]\ntarget = '--force'", "not a branch's name"),
        ("[gate]\ntarget = 'a:b'", "not a branch's name"),
        ("[gate]\nremote = '--upload-pack=x'", "not a remote's name"),
        ("[agents.mine]\ncli = 'codx'", "`agents.mine.cli` is 'codx'"),
        ("[agents.mine]\nmodel = 4", "`agents.mine.model` must be text, not 4"),
        ("[screen]\ntheme = 1", "'dark' or 'light', not 1"),
        ("[limits]\ntask_timeout = '5m'", "must be a number, not '5m'"),
        ("agents = ['mine']", "must be a table"),
        ("[setup]\nx = 1", "must be text, not a table"),
        ('setup = "a\\u0000"', "must be text"),
        ("setup = 2027-01-01", "must be text"),
        ("workers = 99999999999999999999999", "at most"),
        ("copy = ['a', ' ']", "no empty entry"),
        ("cache = ['/var']", "outside the repository"),
        ("[mcp.docs]", "either command or url"),
        ("[prices.m]\ninput = 1", "`prices.m.output` is missing"),
        ("workers = 2\nsetup = npm ci\n", "line 2"),
        ("setup = 'npm\u00a0ci'", "`setup` holds a no-break space"),
        ("setup = “npm ci”", "straight quotes"),
        ('setup = "C:\\Users"', "'single quotes'"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_fix(load, text, says):
    with pytest.raises(DevspaceError, match=r"devspace\.toml") as refusal:
        load(text)
    assert says in str(refusal.value)


@pytest.mark.parametrize("users", ["workers = 0", "agent = 'nobody'", "[agents.mine]"])
def test_a_mistake_in_the_users_file_names_that_file(load, users):
    with pytest.raises(DevspaceError, match=r"user/devspace/config\.toml"):
        load("[agents.claude]\nmodel = 'opus'", users)


def test_a_link_to_nowhere_is_not_taken_for_no_configuration(load, tmp_path):
    (tmp_path / "devspace.toml").symlink_to("gone")
    with pytest.raises(DevspaceError, match="cannot be read"):
        load()


def test_a_command_that_the_locale_cannot_spell_is_refused(load, monkeypatch):
    monkeypatch.setattr(sys, "getfilesystemencoding", lambda: "ascii")
    with pytest.raises(DevspaceError, match="`setup` holds a character that this locale"):
        load("setup = 'echo Zoë'")


def test_importing_it_brings_no_library():
    code = "import sys, devspace.supervisor.config.loading; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"charset_normalizer", "tomllib", "difflib", "git"} & set(modules)


def test_the_manual_lists_exactly_the_keys():
    listed = re.findall(r"(?m)^\| `([\w.]+)` \|", (ROOT / "docs/configuration.md").read_text())
    assert sorted(listed) == sorted(".".join(key) for key in all_keys())
