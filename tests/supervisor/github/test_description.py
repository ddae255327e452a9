from devspace.supervisor.github.description import LONGEST_BODY, body_of, renewed


def test_a_long_report_keeps_the_start_of_each_section():
    results = "\n".join(f"- **T-{number}** 結果 @someone" for number in range(9000))
    body = body_of(f"# Big\n\n## Results\n\n{results}\n\n## Open points\n\n- One\n\n## Spend\n\n$1", closes=7)
    assert 55_000 < len(body.encode()) < LONGEST_BODY and "@someone" not in body
    assert all(words in body for words in ("Closes #7", "**T-0**", "- One", "$1"))
    assert f"Left out: {9000 - body.count('**T-')} lines." in body


def test_a_person_s_words_stay():
    assert renewed(f"Hello\n{body_of('Old', 0)}\nBye", "New", 0) == f"Hello\n{body_of('New', 0)}\nBye"
    for body in ("All mine", "x" * 65_000 + body_of("Old", 0)):
        assert renewed(body, "New\n" * 1000, 0) == body
