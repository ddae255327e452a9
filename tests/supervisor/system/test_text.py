import pytest

from devspace.supervisor.system.text import read_text_file

WESTERN = [
    *("It’s", "Don’t crash", "Say “hello” twice", "“I’m done”", "rock’n’roll", "this—that", "pages 1–3", "Wait…"),
    *("€5", "£5", "© 2024", "20°C", "café", "Émile", "éléments", "intérêt", "général", "Größe", "ação", "Det är bra"),
]
JAPANESE = [
    "Deploy | 外部",
    "Deploy |外部|重い",
    "Pay | 依存: T-1",
    "Pay | 依存：T-1",
    "API仕様",
    "gitの操作",
    "自社",
    "ログイン",
]
JAPANESE += ["Pay | priority: 中", "Pay | priority:低 | heavy", "Pay | timeout: 30秒"]
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]


@pytest.mark.parametrize("lines", [0, 200])
@pytest.mark.parametrize(
    ("encoding", "titles"),
    [("cp1252", WESTERN), ("cp932", JAPANESE), ("euc_jp", JAPANESE), *((it, WESTERN + JAPANESE) for it in UNICODE)],
)
def test_one_word_among_english_is_read_as_it_was_written(tmp_path, encoding, titles, lines):
    english, path = "- [ ] Add a page that lists the orders\n" * lines, tmp_path / "s.md"
    misread = []
    for title in [*titles, " ".join(titles)]:
        text = f"# Sprint\n{english}- [ ] {title}\n{english}"
        path.write_bytes(text.encode(encoding))
        if (file := read_text_file(path)).text != text:
            misread.append((title, file.encoding))
    assert not misread
