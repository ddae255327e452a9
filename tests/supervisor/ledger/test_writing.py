import codecs
import errno
import os
import random
import subprocess
import sys
from dataclasses import replace

import pytest

from devspace.supervisor.core.task import Spec
from devspace.supervisor.ledger import editing as ledger_edit
from devspace.supervisor.ledger import plans as ledger
from devspace.supervisor.ledger.line import format_task
from devspace.supervisor.ledger.markdown import parse_ledger
from devspace.supervisor.ledger.plans import append, assign_ids, read_ledger, tick
from devspace.supervisor.system.errors import DevspaceError

SAVES = [
    (b"", "utf-8"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (b"", "cp932"),
]
WORDS = [
    *(
        "cart",
        "API",
        "表示",
        "カート",
        "|",
        "｜",
        "`",
        "``",
        "\\",
        "[x]",
        "[T-1]",
        "(link)",
        "<!--",
        "-->",
        "#",
        "*",
        "$x",
    ),
    *("external", "(external)", "heavy", "depends:", "T-1", "依存：", "files:", "category:", "- [ ]"),
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "s.md"


def random_specs(chance):
    specs = []
    for number in range(1, chance.randint(2, 12)):
        spec = Spec(
            id=f"T-{number}",
            title=chance.choice([" ", ""]).join(chance.choices(WORDS, k=chance.randint(1, 6))),
            details=chance.choice(["", "One line.", "Two\n\n  paragraphs | external", "```\n- [ ] [T-1] Example\n```"]),
            done=chance.random() < 0.2,
            depends=tuple(other.id for other in specs if chance.random() < 0.3),
            files=tuple(
                chance.sample(["src/**", "a b.md", "x,y.py", "{a,b}/*.py", "app/[id]/x"], chance.randint(0, 3))
            ),
            priority=chance.randint(-1, 1),
            agent=chance.choice([None, "codex", "Mine"]),
            model=chance.choice([None, "opus[1m]"]),
            category=chance.choice([None, "docs"]),
            budget=chance.choice([None, 0.25, 3.0]),
            timeout=chance.choice([None, 90.0]),
            heavy=chance.random() < 0.2,
            external=chance.random() < 0.2,
        )
        specs.append(spec)
    return specs


def test_any_task_reads_back_as_written(path):
    for seed in range(400):
        specs = random_specs(random.Random(seed))
        assert parse_ledger("".join(map(format_task, specs)), path).tasks == specs, seed


def test_a_tick_changes_one_character_and_nothing_else(path):
    for seed in range(60):
        chance = random.Random(seed)
        specs, (mark, encoding) = random_specs(chance), chance.choice(SAVES)
        due = chance.choice(specs)
        ending = chance.choice(["\n", "\r\n"])

        def saved(tasks, mark=mark, encoding=encoding, ending=ending):
            return mark + ("# 題\n" + "Prose.\n".join(map(format_task, tasks))).replace("\n", ending).encode(encoding)

        path.write_bytes(saved(specs))
        assert tick(path, due) is not due.done
        assert path.read_bytes() == saved(replace(spec, done=spec.done or spec is due) for spec in specs), seed


@pytest.mark.parametrize(("mark", "encoding"), SAVES)
def test_a_plain_checklist_gets_ids_and_keeps_all_else(path, mark, encoding):
    text = "# 題\r\n- [ ] {}調査\r\n  - [ ] criterion\n* [x] <!-- c --> [T-7] Two\r\n1. [　] {}[docs] Three"
    path.write_bytes(mark + text.format("", "").encode(encoding))
    promised = read_ledger(path)
    assign_ids(path)
    assert path.read_bytes() == mark + text.format("[T-8] ", "[T-9] ").encode(encoding)
    assert read_ledger(path) == promised
    assert tick(path, *promised.tasks)
    assert all(task.done for task in read_ledger(path).tasks)


@pytest.mark.parametrize(("box", "ticked"), [("[]", "[x]"), ("[\u00a0]", "[x]"), ("[  ]", "[x ]"), ("[　]", "[ｘ]")])
def test_unusual_boxes(path, box, ticked):
    path.write_text(f"- {box} [T-1] A\nThe end.\n")
    assert tick(path, Spec("T-1", "A"))
    assert path.read_text() == f"- {ticked} [T-1] A\nThe end.\n"


def test_a_link_and_a_mode_survive(path, tmp_path):
    path.write_text("- [ ] A\n")
    path.chmod(0o640)
    (link := tmp_path / "link.md").symlink_to(path)
    assign_ids(link)
    assert (link.is_symlink(), path.stat().st_mode & 0o777, path.read_text()) == (True, 0o640, "- [ ] [T-1] A\n")


def test_a_faulty_ledger_is_left_alone(path):
    path.write_text("- [ ] A\n- [ ] B | externl\n")
    with pytest.raises(DevspaceError, match="line 2"):
        assign_ids(path)
    assert path.read_text() == "- [ ] A\n- [ ] B | externl\n"


def test_a_reused_id_is_not_ticked(path):
    path.write_text("- [ ] [T-1] Something new\n")
    assert not tick(path, Spec("T-1", "The old task"))
    assert not read_ledger(path).tasks[0].done


def test_a_full_disk_loses_nothing(path, monkeypatch):
    path.write_text("- [ ] A\n- [ ] B\n")
    room, real = path.stat().st_size + 3, os.pwrite

    def pwrite(descriptor, data, offset):
        if offset >= room:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(descriptor, data[: room - offset], offset)

    monkeypatch.setattr(os, "pwrite", pwrite)
    with pytest.raises(DevspaceError, match="No space"):
        assign_ids(path)
    assert path.read_text() == "- [ ] A\n- [ ] B\n"


@pytest.mark.parametrize("by_rename", [False, True])
def test_a_save_between_reading_and_ticking_is_kept(path, monkeypatch, by_rename):
    path.write_text("- [ ] [T-1] A\n")
    saves = ["A new first line.\n- [ ] [T-1] A\n"]

    def save_first(*arguments):
        if saves:
            draft = path.with_suffix(".new") if by_rename else path
            draft.write_text(saves.pop())
            draft.replace(path)
        return ledger_edit.apply_edits(*arguments)

    monkeypatch.setattr(ledger, "apply_edits", save_first)
    assert tick(path, Spec("T-1", "A"))
    assert path.read_text() == "A new first line.\n- [x] [T-1] A\n"


@pytest.mark.skipif(sys.platform != "linux", reason="leases are Linux's")
def test_a_save_at_the_very_instant_of_the_write_is_held_off(path, monkeypatch):
    path.write_text("- [ ] [T-1] A\n")
    real, editors = ledger_edit._overwrite, []

    def overwrite(*arguments):
        editors.append(subprocess.Popen(["sh", "-c", 'echo "Saved by hand" > "$0"', path]))
        with pytest.raises(subprocess.TimeoutExpired):
            editors[0].wait(0.3)
        real(*arguments)

    monkeypatch.setattr(ledger_edit, "_overwrite", overwrite)
    tick(path, Spec("T-1", "A"))
    assert editors[0].wait() == 0
    assert path.read_text() == "Saved by hand\n"


def test_a_pager_that_keeps_the_file_open_does_not_block_a_tick(path):
    path.write_text("- [ ] [T-1] A\n")
    with path.open():
        assert tick(path, Spec("T-1", "A"))


@pytest.mark.parametrize("before", ["- [ ] One\n", "# Plan\r\n\r\n- [x] [T-1] One\r\n\r\n## Notes\r\nNone"])
@pytest.mark.parametrize("details", ["", "Two\n\nparagraphs", "- [ ] [T-9] No task", "depends: T-1", "```\nunclosed"])
def test_an_added_task_is_one_task_whatever_its_text(tmp_path, before, details):
    path = tmp_path / "s.md"
    path.write_bytes(before.encode())

    assert append(path, Spec("", "A title | external", details), taken=["T-4"]) == "T-5"

    first, added = read_ledger(path).tasks
    assert (first.id, added.title, added.depends, added.external) == ("T-1", "A title | external", (), False)
    assert added.details.replace("> ", "") == details
    assert path.read_bytes().count(b"\r\n") in (0, path.read_bytes().count(b"\n"))


def test_a_ledger_that_is_not_parsed_again_reads_as_if_it_had_been(tmp_path, monkeypatch):
    chance, path = random.Random(1), tmp_path / "s.md"
    text = (
        "# Plan\n\n- [ ] [T-1] One [ ] | depends: T-2\n  - [ ] A criterion\n  - [x] [T-2] Nested\n- [ ] Unnamed\n"
        "- [X] [T-4] Four\n- [] [T-5] Five\n[ ] [T-6] Six\n```\n- [ ] [T-7] Quoted\n```\n"
    )
    parse, parsed = ledger._parse, []
    monkeypatch.setattr(ledger, "_parse", lambda *args: parsed.append(args) or parse(*args))
    places = [at + 1 for at in range(len(text)) if text[at : at + 3] in ("[ ]", "[x]", "[X]")] + [3, text.index("Six")]
    for _ in range(150):
        for at in chance.sample(places, chance.randint(1, 2)):
            text = text[:at] + chance.choice(" xX" if chance.random() < 0.1 else " x") + text[at + 1 :]
        texts = ((path, text),)
        assert vars(ledger.parse_plan(path, texts, "")) == vars(parse(path, texts, ""))
    assert 20 < len(parsed) < 100
