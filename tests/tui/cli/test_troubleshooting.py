import re

from tests.support.sandbox import ROOT


def test_each_message_on_the_troubleshooting_page_is_in_the_source():
    page = (ROOT / "docs/troubleshooting.md").read_text(encoding="utf-8")
    cells = re.findall(r"(?m)^\| (`.*?`) \|", page)
    assert len(cells) == page.count("\n| ") - page.count("\n| Message |") > 0
    files = [file for folder in ("supervisor", "tui") for file in (ROOT / folder).rglob("*.py")]
    lines = [line for file in files for line in file.read_text(encoding="utf-8").splitlines()]
    # Only what follows an opening quote counts, so that a comment cannot keep a lost message alive.
    strings = "\n".join(line.partition('"')[2] for line in lines if '"' in line and '"""' not in line)
    messages = [message for cell in cells for message in re.findall(r"`(.+?)`", cell)]
    assert not [one for one in messages if not re.search(".*".join(map(re.escape, one.split("…"))), strings)]
