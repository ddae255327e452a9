import subprocess

import pytest

from devspace.supervisor.system.shell import shell_command


@pytest.mark.parametrize(
    ("script", "status", "output"),
    [
        ("(exit 3)\necho on", 3, ""),
        ("(exit 3) && echo half\n# why\n  echo on", 3, ""),
        ("! true\necho on", 1, ""),
        ("for n in 1 2; do\n  test $n = 2\ndone", 1, ""),
        ("false || echo mended\necho on\n", 0, "mended\non\n"),
        ("cat <<END\nfalse\nEND\necho a \\\n  b", 0, "false\na b\n"),
        ("if false; then\n  echo no\nfi; echo 'é\nb'; echo c", 0, "é\nb\nc\n"),
        ("set +e\n(exit 4)\nstatus=$?\necho tidy\nexit $status", 4, "tidy\n"),
        ("false; echo one line\n", 0, "one line\n"),
    ],
)
def test_the_first_line_that_fails_ends_a_script(script, status, output):
    done = subprocess.run(shell_command(script), capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (status, output, "")
