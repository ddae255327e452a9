import html
import random
import re

import pytest

from devspace.tui.slack.markup import FENCE, as_typed, escape, into_messages


@pytest.mark.parametrize("seed", range(20))
def test_long_text_is_cut_within_the_limits_and_nothing_is_lost(seed):
    choices = ["a", "word ", "\n", "<", "&", ">", "日本語", "😀", "x" * 900, f"\n{FENCE}\n"]
    text = "".join(random.Random(seed).choices(choices, [90, 90, seed % 3, 40, 40, 40, 40, 40, 1, 1], k=4000))
    messages = into_messages([escape(text)])
    pieces = [piece for message in messages for piece in message]
    assert all(len("\n".join(message).encode()) <= 4000 for message in messages)
    assert all(len(piece.encode()) <= 3000 and not re.search("<|&(?!amp;|lt;|gt;)", piece) for piece in pieces)
    assert all(piece.count(FENCE) % 2 == 0 for piece in pieces[:-1])
    assert re.sub(r"[\s`]", "", html.unescape("".join(pieces))) == re.sub(r"[\s`]", "", text)


@pytest.mark.parametrize(
    ("sent", "typed"),
    [
        ("a &lt;b&gt; &amp;&amp; &amp;lt;", "a <b> && &lt;"),
        ("fix <http://setup.py|setup.py>", "fix setup.py"),
        ("see <https://example.com/?a=1&amp;b=2>", "see https://example.com/?a=1&b=2"),
        ("<https://example.com|the docs>", "the docs (https://example.com)"),
        ("<#C1|general> <@U7> <!here> <!subteam^S1|@team>", "#general @U7 !here @team"),
    ],
)
def test_a_message_reaches_the_agent_as_it_was_typed(sent, typed):
    assert as_typed(sent) == typed
