"""The help page, from the keys that are really bound."""

from itertools import zip_longest

from rich.text import Text

from devspace.supervisor.spend.explain import API_EQUIVALENT
from devspace.tui.screen.keys import GROUPS, Keymap
from devspace.tui.screen.views.rows import STATES
from devspace.tui.screen.views.text import flow, heading, line, prose, spread, wrap

_MOST_USED = "spawn attach message diff approve resume kill plan start filter palette quit"
_KEYS = 14
_TWO_COLUMNS = 128


def help_lines(keymap: Keymap, width: int) -> list[Text]:
    if width < _TWO_COLUMNS:
        # The whole list takes several pages here, so the first begins with what is used most.
        hints = [line((keymap.label(name), "key"), f" {name}") for name in _MOST_USED.split()]
        lines = [*flow(hints, width), line(), *_groups(list(GROUPS), keymap, width)]
    else:
        half, names = width // 2 - 2, list(GROUPS)
        left, right = _groups(names[:2], keymap, half), _groups(names[2:], keymap, half)
        lines = [line(spread(a, line(), half + 4), b) for a, b in zip_longest(left, right, fillvalue=line())]
    states = [line((f"{sign} {state}", role)) for state, (sign, role) in STATES.items()]
    notes = f"{keymap.label('palette')} also has the commands with no key. {API_EQUIVALENT}"
    return [*lines, *flow(states, width), line(), *prose(notes, width, "faint")]


def _groups(names: list[str], keymap: Keymap, width: int) -> list[Text]:
    lines = []
    for name in names:
        lines.append(heading(name, width))
        for command in GROUPS[name]:
            if keys := " ".join(keymap.labels(command.name)):
                lines += wrap(line((f"{keys:<{_KEYS - 1}}", "key"), " ", command.summary), width, indent=_KEYS)
        lines.append(line())
    return lines
