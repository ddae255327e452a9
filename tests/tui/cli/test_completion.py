import shutil
from contextlib import closing

import pytest

from devspace.supervisor.core.store import Store, connect
from devspace.supervisor.core.task import Spec, Sprint
from tests.tui.cli.dialogue import Dialogue

SHELLS = {
    "bash": (["--norc"], 'eval "$(devspace completion bash)"'),
    "zsh": (["-f"], 'autoload -U compinit; compinit -uD; eval "$(devspace completion zsh)"'),
    "fish": (["--no-config"], "devspace completion fish | source"),
}
TYPED_AND_MEANT = [
    ("doc", ["doctor"]),
    ("report --mark", ["report", "--markdown"]),
    ("init --permissions un", ["init", "--permissions", "unattended"]),
    ("tasks sprints/", ["tasks", "sprints/only.md"]),
    ("spawn --agent cod", ["spawn", "--agent", "codex"]),
    ("report sprints/", ["report", "sprints/only.md"]),
    ("lock db -- cat READ", ["lock", "db", "--", "cat", "README.md"]),
    ("ship 001", ["ship", "001-cart"]),
    ("kill T-2", ["kill", "T-22"]),
    ("kill my", ["kill", "my $(sprint)/T-1"]),
]


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_in_a_real_shell(project, shell):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    project.ledger("", "only")
    with closing(connect(project.repo)) as db:
        Store(db).save_sprint(Sprint("001-cart", str(project.root), None, "", None, ""))
        for sprint, name in [("s", "T-1"), ("s", "T-22"), ("my $(sprint)", "T-1")]:
            Store(db).add(sprint, Spec(name, "A"), 0)
    options, install = SHELLS[shell]
    dialogue = Dialogue(project, shell, *options, "-i", TERM="vt100")
    dialogue.type(f"{install}; printf '<%s>' ready\n")
    dialogue.expect("<ready>")
    for typed, meant in TYPED_AND_MEANT:
        # Complete the line, then go back to its start and have it printed instead of run.
        dialogue.type(f"devspace {typed}\t\x01printf '<%s>' \n")
        dialogue.expect("".join(f"<{word}>" for word in ["devspace", *meant]))
    dialogue.type("exit\n")
    assert dialogue.finish() == 0
