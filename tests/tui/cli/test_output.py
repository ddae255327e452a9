import json
import os
import sys
from collections import Counter

import pytest
from rich.cells import cell_len

from devspace.tui.cli import output
from devspace.tui.cli.output import confirm, print_json, print_table, table

HEADINGS = ("TASK", "SPEND", "NOTE")
NOTE = "[red]app/[id][/tmp] :smile: " + "word " * 15 + "x" * 60
ROWS = [("T-1", "$10.00", f"\x1b[2J{NOTE}"), ("日本語", "$1.00", "")]


def test_in_a_pipe_a_row_is_one_line(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    assert table(HEADINGS, ROWS, right=["SPEND"]).split("\n") == [
        "TASK     SPEND  NOTE",
        f"T-1     $10.00  {NOTE}",
        "日本語   $1.00",
    ]


def test_a_long_table_begins_to_reach_a_pipe_before_its_last_row_is_made(capsys):
    def rows():
        yield from ([number] for number in range(25_000))
        printed.append(capsys.readouterr().out)

    printed = []
    print_table(["N"], rows(), right=["N"])
    assert printed[0].split()[:2] == ["N", "0"]
    assert (printed[0] + capsys.readouterr().out).split() == ["N", *map(str, range(25_000))]


@pytest.mark.parametrize("columns", [5, 40, 80, 300])
def test_on_a_terminal_cells_wrap_and_nothing_is_lost(capsys, monkeypatch, columns):
    piped = table(HEADINGS, ROWS, right=["SPEND"])
    monkeypatch.setenv("COLUMNS", str(columns))
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    shown = table(HEADINGS, ROWS, right=["SPEND"])
    assert Counter("".join(shown.split())) == Counter("".join(piped.split()))
    assert max(map(cell_len, shown.split("\n"))) <= max(columns, 40)
    assert "T-1     $10.00  [red]" in shown


def test_a_table_of_too_many_columns_for_the_terminal_keeps_each_row_whole(capsys, monkeypatch):
    headings, rows = "ABCDEFGH", [["x" * 30] * 8]
    piped = table(headings, rows)
    monkeypatch.setenv("COLUMNS", "130")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert table(headings, rows) == piped


@pytest.mark.parametrize(("piped", "answer"), [("", None), ("y\n", True), ("no\n", False)])
def test_without_a_terminal_no_question_is_printed(capsys, monkeypatch, tmp_path, piped, answer):
    (tmp_path / "input").write_text(piped)
    with (tmp_path / "input").open() as file:
        monkeypatch.setattr(sys, "stdin", file)
        assert confirm("Abandon it?") is answer
    assert capsys.readouterr() == ("", "")


def test_an_empty_pipe_is_not_waited_for_in_silence(monkeypatch):
    reading, writing = os.pipe()
    with os.fdopen(reading) as pipe, os.fdopen(writing, "w", buffering=1) as other_end:
        monkeypatch.setattr(sys, "stdin", pipe)
        monkeypatch.setattr(output, "remark", lambda text: other_end.write("y\n" if "Abandon it?" in text else "n\n"))
        assert confirm("Abandon it?")


@pytest.mark.parametrize("name", ['日本語 🎉 \x1b \x9b \u202e " {,}', "not UTF-8: \udc80"])
def test_json_is_indented_and_escaped_whatever_the_text(capsys, name):
    print_json(value := {"tasks": [{"title": name, "usd": 0.25, "flags": [], "conflicts": {}}], "watch": None})
    assert capsys.readouterr().out == json.dumps(value, indent=2) + "\n"
    print_json(value := [name, 1e-09, 0.1 + 0.2])
    assert json.loads(capsys.readouterr().out) == value
