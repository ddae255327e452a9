"""How `install`, `setup` and `check` are given to the shell."""

from devspace.supervisor.system import shell

# `set -e` alone passes over a line such as `a && b` in which `a` fails. A function that fails in turn stops it.
_STRICT = "set -e; _passed() { return $?; }; "


def shell_command(script: str) -> list[str]:
    """Of several lines, the first that fails ends the script."""
    if "\n" not in script.strip():
        return ["/bin/sh", "-c", script]
    lines = script.split("\n")
    for row in shell.later_statement_rows(script):
        lines[row] = f"_passed; {lines[row]}"
    return ["/bin/sh", "-c", _STRICT + "\n".join(lines)]
