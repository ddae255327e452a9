import shlex
import subprocess
import sys

import click
import pytest

from devspace.tui.cli.main import COMMANDS, load_command

pytestmark = pytest.mark.quick


def read(line):
    name, *words = shlex.split(line)
    return load_command(name).make_context(name, words).params


@pytest.mark.parametrize(
    ("line", "meant"),
    [
        ("done '- fixed it' --open '- the docs'", {"words": ("- fixed it",), "open_points": ("- the docs",)}),
        ("done '--force is gone' '--open=a b'", {"words": ("--force is gone",), "open_points": ("a b",)}),
        ("send T-1 use -5 or -0.5", {"task": "T-1", "words": ("use", "-5", "or", "-0.5")}),
        ("send T-1 -- --help -- -x", {"task": "T-1", "words": ("--help", "--", "-x")}),
        ("spawn - --agent codex", {"words": ("-",), "agent": "codex"}),
        ("plan '-y is too quiet'", {"goal": ("-y is too quiet",), "yes": False}),
        ("exec -p '- list the files' -r abc", {"prompts": ("- list the files",), "conversation": "abc"}),
        ("log -n5", {"last": 5, "task": None}),
        ("resume T-1 --usd '$2.5'", {"usd": 2.5}),
        ("e2e --timeout 0 npm test --no-wait -- x", {"argv": ("npm", "test", "--no-wait", "--", "x"), "timeout": 0}),
        ("e2e -- --help ''", {"argv": ("--help", "")}),
        ("lock --no-wait db --capacity 2 make -j2", {"name": "db", "argv": ("make", "-j2"), "capacity": 2}),
        ("lock db -- git log -- file", {"name": "db", "argv": ("git", "log", "--", "file")}),
        ("lock -- npm test", {"name": "", "argv": ("npm", "test")}),
    ],
)
def test_text_options_and_command_lines_are_told_apart(line, meant):
    assert read(line).items() >= meant.items()


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("exec --thread --read-only hi", "'--thread' requires an argument"),
        ("spawn it --agent", "'--agent' requires an argument"),
        ("done --opne x", "Did you mean '--open'"),
        ("resume T-1 --usd nan", "not an amount"),
        ("resume T-1 --usd inf", "not an amount"),
        ("run s.md --workers -1", "not a whole number"),
        ("send T-1", "Missing argument"),
    ],
)
def test_a_slip_is_refused(line, complaint):
    with pytest.raises(click.UsageError) as refusal:
        read(line)
    assert complaint in refusal.value.format_message()


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["stauts"], "Did you mean 'status'"),
        (["status", "\x1b[2Jx"], "For help, run: devspace status --help"),
        (["exec", "two", "prompts"], "Put it in quotes"),
        (["exec", "--in-place", "--read-only", "hi"], "cannot be used together"),
    ],
)
def test_bad_usage_exits_2_and_says_what_to_do(project, words, said):
    done = project.devspace(*words, expect=2)
    assert said in done.stderr and "\x1b" not in done.stderr and not done.stdout


def test_help_lists_every_command_and_explains_one(project):
    listed = [line.split()[0] for line in project.devspace("-h").stdout.splitlines() if line.startswith("  ")]
    assert set(listed) >= set(COMMANDS)
    assert "--capacity N" in project.devspace("help", "lock").stdout


@pytest.mark.parametrize(("words", "module"), [("done", "inside"), ("status --json", "status"), ("e2e", "lock")])
def test_a_frequent_command_loads_no_other_and_no_display_library(project, words, module):
    program = "import sys; from devspace.tui.cli.main import main; main(); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", program, *words.split()], cwd=project.root, capture_output=True)
    loaded = set(done.stdout.decode().split())
    assert {name for name, _ in COMMANDS.values() if f"devspace.tui.cli.{name}" in loaded} == {module}
    assert not loaded & {"rich", "textual"}
