"""A sealed home, and real repositories in it, driven through the installed command."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import psutil
import tomli_w

from devspace.supervisor.api.overview import read_overview
from devspace.supervisor.system.locks import supervisor_pid
from devspace.supervisor.system.repo import Repo
from tests.support.waiting import until

ROOT = Path(__file__).resolve().parents[2]
CLIS = ROOT / ".tools/clis/node_modules"
DEVSPACE = str(Path(sys.executable).with_name("devspace"))
_TOOL_DIRS = [str(Path(found).parent) for tool in ("git", "tmux", "node") if (found := shutil.which(tool))]


class Started(subprocess.Popen):
    def __exit__(self, kind, *rest):
        # A failed test must not wait for a command that will never end.
        if kind:
            self.kill()
        super().__exit__(kind, *rest)


class Sandbox:
    """An environment that shares nothing with the machine's user. `close` ends what was started in it."""

    def __init__(self, path):
        self.path = Path(path).resolve()
        self.home = self.path / "home"
        self.bin = self.path / "bin"
        self.projects = []
        for folder in (self.home, self.bin, self.path / "tmp"):
            folder.mkdir(parents=True)
        (self.home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n")
        tools = [str(self.bin), str(Path(sys.executable).parent), *_TOOL_DIRS, "/usr/bin", "/bin"]
        self.env = {
            "HOME": str(self.home),
            "PATH": os.pathsep.join(dict.fromkeys(tools)),
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
            "SHELL": "/bin/bash",
            "TMPDIR": str(self.path / "tmp"),
            "GIT_CONFIG_NOSYSTEM": "1",
            # So that no test keeps the machine awake.
            "DBUS_SYSTEM_BUS_ADDRESS": f"unix:path={self.path / 'no-bus'}",
            "DEVSPACE_LOCK_DIR": str(self.path / "locks"),
        }

    def project(self, name="project", files=None):
        """A repository on `main` with one commit."""
        project = Project(self, self.path / name)
        project.root.mkdir()
        project.git("init", "-qb", "main")
        project.commit({"README.md": "A project.\n"} if files is None else files)
        return project

    def processes(self, name=""):
        """What was started here, has `name` in its name and still runs. It all has the sandbox's TMPDIR or HOME."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):
                environment = process.environ()
                ours = any(environment.get(key) == self.env[key] for key in ("HOME", "TMPDIR"))
                ours = ours and name in process.name()
                if ours and process.pid != os.getpid() and process.status() != psutil.STATUS_ZOMBIE:
                    found.append(process)
        return found

    def hooks(self):
        """The agent hooks that are running."""
        found = []
        for process in self.processes("python"):
            with contextlib.suppress(psutil.Error):
                if any(word.endswith("agents/hook.py") for word in process.cmdline()):
                    found.append(process)
        return found

    def close(self):
        def all_gone():
            found = self.processes()
            for process in found:
                with contextlib.suppress(psutil.Error):
                    process.kill()
            return not found

        until(all_gone, "the sandbox's processes to end")
        for project in self.projects:
            project.repo.socket.unlink(missing_ok=True)
            project.repo.tmux_socket.unlink(missing_ok=True)


class Project:
    def __init__(self, sandbox, root):
        self.sandbox = sandbox
        self.root = root
        self.env = sandbox.env
        self.repo = Repo(root, root / ".git")
        self.config = {}
        sandbox.projects.append(self)

    def git(self, *args, cwd=None):
        done = subprocess.run(["git", *args], cwd=cwd or self.root, env=self.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.rstrip("\n")

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def commit(self, files, message="Add files"):
        for name, text in files.items():
            self.write(name, text)
        if files:
            self.git("add", "--", *files)
        self.git("commit", "-q", "--allow-empty", "-m", message)
        return self.git("rev-parse", "HEAD")

    def configure(self, **settings):
        """Add top-level keys and tables to devspace.toml."""
        self.config |= settings
        draft = self.sandbox.path / "devspace.toml.new"
        draft.write_text(tomli_w.dumps(self.config))
        draft.replace(self.root / "devspace.toml")

    def take_evidence(self):
        """Let confined agents and checks write in $OUT. The home and the checkout inside it stay out of their reach."""
        self.configure(sandbox={"write": [str(self.sandbox.path)]} | self.config.get("sandbox", {}))

    def shell_agent(self, script, name="sh"):
        """Make a shell script the default agent. $DEVSPACE_TASK is the id; $OUT is a folder to leave evidence in."""
        path = self.sandbox.path / f"{self.root.name}-{name}.sh"
        path.write_text(f"set -e\nOUT='{self.sandbox.path}'\n{textwrap.dedent(script)}")
        self.configure(agent=name, agents=self.config.get("agents", {}) | {name: {"command": ["sh", str(path)]}})

    def ledger(self, text, name="s"):
        return self.write(f"sprints/{name}.md", text)

    def devspace(self, *args, expect=0, cwd=None, stdin="", timeout=240):
        """Run a command to its end. `expect=None` accepts any status."""
        argv = [DEVSPACE, *map(str, args)]
        done = subprocess.run(
            argv, cwd=cwd or self.root, env=self.env, input=stdin, capture_output=True, text=True, timeout=timeout
        )
        assert expect in (None, done.returncode), (
            f"exit {done.returncode}\n{done.stdout}{done.stderr}{self.daemon_log()}"
        )
        return done

    def start(self, *args):
        """Start a command, with its output and errors in one pipe."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return Started([DEVSPACE, *map(str, args)], cwd=self.root, env=self.env, text=True, **pipes)

    def json(self, *args):
        return json.loads(self.devspace(*args, "--json").stdout)

    def overview(self):
        return read_overview(self.repo, recent=10_000)

    def task(self, name):
        """The stored task, or None. Read in this process, which is far cheaper to poll than `status`."""
        return next((task for task in self.overview().tasks if name in (task.id, task.key)), None)

    def wait(self, name, state, reason=""):
        """Wait until a task is in `state` with `reason` in its reason, and return it."""

        def arrived():
            task = self.task(name)
            return task if task and task.state == state and reason in task.reason else None

        return until(arrived, lambda: f"{name} to be {state} {reason!r}: {self.task(name)}\n{self.daemon_log()}")

    def worktree(self, name):
        return Path(self.task(name).worker.folder) / "worktree"

    def daemon_log(self):
        path = self.repo.state_dir / "supervisor.log"
        return path.read_text()[-4000:] if path.exists() else ""

    def landed(self, branch="sprint/s"):
        """The tasks on a branch's first-parent line, oldest first."""
        trailers = self.git(
            "log", "--first-parent", "--reverse", "--format=%(trailers:key=Devspace-Task,valueonly)", branch
        )
        return trailers.split()

    def supervisor(self):
        pid = supervisor_pid(self.repo)
        return pid and psutil.Process(pid)

    def kill_supervisor(self):
        supervisor = self.supervisor()
        supervisor.kill()
        until(lambda: supervisor_pid(self.repo) != supervisor.pid, "the supervisor to die")
