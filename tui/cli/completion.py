"""`devspace completion`: click's scripts, for both of the program's names."""

import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

from devspace.tui.cli.arguments import COMPLETION_VARIABLE, command

_SHELLS = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}


@command(
    epilog='In ~/.bashrc, with bash 4.4 or later: eval "$(devspace completion bash)". In ~/.zshrc, after compinit: '
    'eval "$(devspace completion zsh)". In config.fish: devspace completion fish | source'
)
@click.argument("shell", type=click.Choice(list(_SHELLS)), help="the shell to print a script for")
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    for program in ("devspace", "devspace-agents"):
        print(_SHELLS[shell](ctx.find_root().command, {}, program, COMPLETION_VARIABLE).source())
