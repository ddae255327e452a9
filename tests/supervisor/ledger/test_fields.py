import random
from pathlib import Path

import pytest

from devspace.supervisor.core.task import Spec
from devspace.supervisor.ledger.line import format_task
from devspace.supervisor.ledger.markdown import parse_ledger
from devspace.supervisor.ledger.model import LedgerError


def tasks(text):
    return parse_ledger(text, Path("sprint.md")).tasks


def test_verify_touches_and_drops_tests_are_read():
    [task] = tasks("- [ ] [T-1] Cart | verify: `ls | grep cart` | touches: src/**, a.py | drops-tests\n")
    assert task == Spec("T-1", "Cart", verify="ls | grep cart", touches=("src/**", "a.py"), drops_tests=True)


def test_any_command_of_one_line_survives_the_round_trip():
    pieces = [*"`|｜\\ \ta:*\"'", "``", "<!--", "-->", "depends: T-2", "| external", "| verify: `", "(external)"]
    chance = random.Random(1)
    for _ in range(500):
        command = "".join(chance.choices(pieces, k=chance.randint(1, 8)))
        if command.strip():
            title = chance.choice(["Cart", "A ` b", "`a` | b"])
            spec = Spec("T-1", title, verify=command, touches=("My Notes/a.md",), model="m", drops_tests=True)
            assert tasks(format_task(spec)) == [spec]


@pytest.mark.parametrize("value", ["make test", "`make` && `test`", "`make", "` `", ""])
def test_verify_takes_one_command_in_backticks(value):
    with pytest.raises(LedgerError, match="one command in backticks"):
        tasks(f"- [ ] Cart | verify: {value}\n")


def test_the_same_words_in_a_title_or_a_criterion_are_text():
    [task] = tasks("- [ ] Build | verify output | touches up\n  - [ ] It works | verify: by hand\n")
    assert (task.title, task.details) == ("Build | verify output | touches up", "- [ ] It works | verify: by hand")
