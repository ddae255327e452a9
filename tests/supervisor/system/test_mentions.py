import pytest

from devspace.supervisor.system.mentions import defused

GAP = "\N{ZERO WIDTH SPACE}"


@pytest.mark.parametrize(
    ("text", "safe"),
    [
        ("@ann, see @acme/core", "@|ann, see @|acme/core"),
        ("_@ann_ `@ann` \\@ann (@**ann**) é@ann", "_@|ann_ `@|ann` \\@|ann (@|**ann**) é@|ann"),
        ("@\x1b[0mann", "@|ann"),
        ("&#64;ann &commat;ann Fi&#x78;es &num;3", "&|#64;ann &|commat;ann Fi&|#x78;es &|num;3"),
        ("Fixes #3, closes: #4 and RESOLVED GH-5", "Fixes issue #3, closes: issue #4 and RESOLVED issue GH-5"),
        ("fix#3 close\n#4", "fix issue #3 close\nissue #4"),
        ("Fi\x00xes acme/shop#7", "Fixes issue acme/shop#7"),
        ("**Fixes** <!-- so --> #3", "**Fixes** <!-- so --> issue #3"),
        ("Fixes https://github.com/a/b/issues/3", "Fixes issue https://github.com/a/b/issues/3"),
        ("Fixes <https://github.com/a/b/pull/3>", "Fixes issue <https://github.com/a/b/pull/3>"),
        ("Fixes [the bug](/a/b/issues/3)", "Fixes issue [the bug](/a/b/issues/3)"),
        ("Closes #7, closes #70", "Closes #7, closes issue #70"),
    ],
)
def test_text_mentions_nobody_and_closes_only_its_own_issue(text, safe):
    safe = safe.replace("|", GAP)
    assert defused(text, may_close=[7]) == safe
    assert defused(safe, may_close=[7]) == safe


@pytest.mark.parametrize(
    "text", ["ann@example.com", "a @ b", "Fix the cart (#3)", "prefixes #3", "fixture #3", "A & B"]
)
def test_harmless_text_is_left_alone(text):
    assert defused(text) == text
