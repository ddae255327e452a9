import sys
from collections import Counter

import pytest
from rich.cells import cell_len

from devspace.tui.cli.output import table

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


@pytest.mark.parametrize("columns", [5, 40, 80, 300])
def test_on_a_terminal_cells_wrap_and_nothing_is_lost(capsys, monkeypatch, columns):
    piped = table(HEADINGS, ROWS, right=["SPEND"])
    monkeypatch.setenv("COLUMNS", str(columns))
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    shown = table(HEADINGS, ROWS, right=["SPEND"])
    assert Counter("".join(shown.split())) == Counter("".join(piped.split()))
    assert max(map(cell_len, shown.split("\n"))) <= max(columns, 40)
    assert "T-1     $10.00  [red]" in shown
