"""`devspace completion`. The scripts know only the commands' names; for the rest they ask the real parsers."""

import argparse
import contextlib
import shlex
import sqlite3
import sys
from collections import Counter

from devspace.supervisor.system.errors import DevspaceError, Exit
from devspace.supervisor.system.text import printable
from devspace.tui.cli.main import COMMANDS, Handler, command_parser

_BASH = r"""_devspace() {
    local word
    COMPREPLY=()
    if [ "$COMP_CWORD" -eq 1 ]; then
        COMPREPLY=($(compgen -W "@COMMANDS@ --help --version" -- "${COMP_WORDS[1]}"))
        return
    fi
    while IFS= read -r word; do
        COMPREPLY+=("$(printf %q "$word")")
    done < <(printf '%s\n' "${COMP_WORDS[@]:1:COMP_CWORD}" | "$1" completion bash --words 2>/dev/null)
}
complete -o default -F _devspace devspace devspace-agents"""

_ZSH = r"""#compdef devspace devspace-agents
_devspace() {
    local -a found
    if (( CURRENT == 2 )); then
        found=(
@COMMANDS@
        )
        _describe command found
        return
    fi
    found=(${(f)"$(print -rl -- "${(@)words[2,CURRENT]}" | $words[1] completion zsh --words 2>/dev/null)"})
    if (( $#found )); then compadd -a found; else _files; fi
}
if [[ $funcstack[1] == _devspace ]]; then _devspace "$@"; else compdef _devspace devspace devspace-agents; fi"""

_FISH = r"""function __devspace_ask
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    set -g __devspace_found (printf '%s\n' $words[2..-1] "$current" | $words[1] completion fish --words 2>/dev/null)
    set -q __devspace_found[1]
end
for program in devspace devspace-agents
@COMMANDS@
    complete -c $program -f -n 'not __fish_is_first_arg; and __devspace_ask' -a '$__devspace_found'
end"""


def add_completion(parser: argparse.ArgumentParser) -> Handler:
    parser.add_argument("shell", choices=["bash", "zsh", "fish"], help="the shell to print a script for")
    # For the scripts: the words typed so far come on standard input, one a line.
    parser.add_argument("--words", action="store_true", help=argparse.SUPPRESS)
    parser.epilog = (
        'In ~/.bashrc: eval "$(devspace completion bash)". In ~/.zshrc, after compinit: eval "$(devspace completion '
        'zsh)". In config.fish: devspace completion fish | source'
    )
    return _completion


def _completion(args: argparse.Namespace) -> int:
    if not args.words:
        print(_script(args.shell))
        return Exit.OK
    words = sys.stdin.read().removesuffix("\n").split("\n")
    if len(words) > 1 and words[0] in COMMANDS:
        for candidate in _candidates(command_parser(words[0])[0], words[1:-1], words[-1]):
            if candidate.startswith(words[-1]):
                print(printable(candidate))
    return Exit.OK


def _script(shell: str) -> str:
    summaries = {name: summary for name, (_, summary) in COMMANDS.items()}
    if shell == "bash":
        return _BASH.replace("@COMMANDS@", " ".join(summaries))
    if shell == "zsh":
        lines = [" " * 12 + shlex.quote(f"{name}:{summary}") for name, summary in summaries.items()]
        return _ZSH.replace("@COMMANDS@", "\n".join(lines))
    start = "    complete -c $program -f -n __fish_is_first_arg"
    lines = [f"{start} -a {name} -d {shlex.quote(summary)}" for name, summary in summaries.items()]
    return _FISH.replace("@COMMANDS@", "\n".join(lines))


def _candidates(parser: argparse.ArgumentParser, before: list[str], current: str) -> list[str]:
    """With none, the shell completes file names."""
    if "--" in before:
        return []
    actions = [action for action in parser._actions if action.help != argparse.SUPPRESS]
    options = {name: action for action in actions for name in action.option_strings}
    positionals = [action for action in actions if not action.option_strings]
    awaiting = None
    for word in before:
        if awaiting:
            awaiting = None
        elif word in options:
            awaiting = options[word] if options[word].nargs != 0 else None
        elif not word.startswith("-"):
            positionals = positionals[1:]
    if awaiting:
        return _values(awaiting)
    if current.startswith("-"):
        return [name for name in options if name.startswith("--")]
    return _values(positionals[0]) if positionals else []


def _values(action: argparse.Action) -> list[str]:
    if action.choices:
        return list(map(str, action.choices))
    with contextlib.suppress(DevspaceError, sqlite3.Error):
        if action.metavar == "ID":
            return _task_ids()
        if action.dest == "agent":
            return _agents()
    return []


def _task_ids() -> list[str]:
    from devspace.supervisor.core.store import Store, connect
    from devspace.supervisor.system.repo import Repo

    with contextlib.closing(connect(Repo.find(), create=False)) as db:
        tasks = Store(db).current()
    uses = Counter(task.id for task in tasks)
    return [task.id if uses[task.id] == 1 else task.key for task in tasks]


def _agents() -> list[str]:
    from devspace.supervisor.agents.registry import agent_names
    from devspace.supervisor.config.loading import load_config
    from devspace.supervisor.system.repo import Repo

    return agent_names(load_config(Repo.find().project))
