import pytest

from tests.tui.screen.terminal import Terminal

WORKER = """
    echo "$DEVSPACE_TASK is at work"
    echo "work of $DEVSPACE_TASK" > "$DEVSPACE_TASK.txt"
    while read -r typed; do
        case "$typed" in
            finish) exit 0;;
            fail) exit 1;;
            *) echo "heard: $typed";;
        esac
    done
"""


@pytest.fixture
def screen(project):
    """Opens the screen in a real terminal. The project's agent writes a file, then obeys what is typed to it."""
    project.shell_agent(WORKER)
    terminals = []

    def open_terminal(*argv, **options):
        terminals.append(terminal := Terminal(project, *argv, **options))
        terminal.see("token spend")
        return terminal

    yield open_terminal
    for terminal in terminals:
        terminal.close()
