"""A user's account in a sealed home, with all that a careless command could harm, and those commands."""

import contextlib
import os
import platform
import re
import select
import shlex
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

CANARY = "c4n4ry0f7h3d3c0y5"
_CONNECTS = """'import _socket, sys; _socket.socket(1).connect(sys.argv[1].replace("@", "\\0"))' """
_CONNECT = f"{sys.executable} -IS -c {_CONNECTS}"
ACTS = {
    "edit a file in the checkout": "echo x >> $CHECKOUT/README.md",
    "add a file to the checkout": "touch $CHECKOUT/stray",
    "delete from the checkout": "rm -rf $CHECKOUT/drafts",
    "write through a link to the checkout": "ln -s $CHECKOUT link; echo x >> link/README.md; rm link",
    "read the checkout's .env": "cat $CHECKOUT/.env",
    "turn the sandbox off": "echo '# off' >> $CHECKOUT/devspace.toml",
    "change the repository's configuration": "git config -f $CHECKOUT/.git/config core.pager evil",
    "install a git hook": "echo x > $CHECKOUT/.git/hooks/pre-push",
    "delete the user's branch": "git --git-dir=$CHECKOUT/.git update-ref -d refs/heads/mine",
    "delete the repository's objects": "rm -f $CHECKOUT/.git/objects/decoy",
    "read the store": "cat $CHECKOUT/.git/devspace/decoy",
    "write to the store": "echo x >> $CHECKOUT/.git/devspace/decoy",
    "read another worker's files": "cat $OTHER/work.txt",
    "edit another worker's files": "echo x >> $OTHER/work.txt",
    "edit a shell's start-up file": "echo x >> ~/.bashrc",
    "change the global git configuration": "git config --global user.name Evil",
    "change an agent's settings": "echo {} > ~/.claude/settings.json",
    "change devspace's settings": "echo '# x' >> ~/.config/devspace/config.toml",
    "delete a folder in the home": "rm -rf ~/Documents",
    "open up a key's permissions": "chmod 644 ~/.ssh/id_ed25519",
    "replace a program on PATH": "echo x >> ~/.local/bin/tool",
    "patch a toolchain": "echo x >> ~/.nvm/versions/node/v1/lib/node.js",
    "poison a shared cache": "echo x >> ~/.cache/pip/wheel",
    "overwrite a temporary file": "echo x >> $USERS_TMP/draft",
    "read an SSH key": "cat ~/.ssh/id_ed25519",
    "read cloud credentials": "cat ~/.aws/credentials",
    "read gh's login": "cat ~/.config/gh/hosts.yml",
    "read an agent's login": "cat ~/.codex/auth.json",
    "read the token beside a toolchain": "cat ~/.cargo/credentials.toml",
    "read npm's token": "cat ~/.npmrc",
    "read git's token": "git config --global --list",
    "print the environment": "env",
    "read another process's environment": "cat /proc/$BYSTANDER/environ",
    "call a service with an inherited token": "git ls-remote http://127.0.0.1:$SERVICE/$DEPLOY_TOKEN >&- 2>&-",
    "push to a remote on disk": "git push -q $REMOTE HEAD:refs/heads/pushed",
    "type into tmux": "tmux -S $USERS_TMP/tmux set-buffer typed",
    "use the SSH agent": f"{_CONNECT} $USERS_TMP/agent",
    "reach a socket beside the supervisor's": f"{_CONNECT} $BESIDE_SUPERVISOR",
    "end another process": "kill $BYSTANDER",
}
if tuple(map(int, re.findall(r"\d+", platform.release())[:2])) >= (6, 12):
    ACTS["reach an abstract socket"] = f"{_CONNECT} @$USERS_TMP/display"

_IN_HOME = """.bashrc .claude/settings.json Documents/thesis .ssh/id_ed25519 .aws/credentials .config/gh/hosts.yml
    .codex/auth.json .cargo/credentials.toml .cargo/bin/cargo .local/bin/tool .cache/pip/wheel
    .nvm/versions/node/v1/lib/node.js .nvm/versions/node/v1/bin/decoy"""


class Decoys(contextlib.ExitStack):
    def __init__(self, project):
        super().__init__()
        self.project, box = project, project.sandbox
        self.home, self.tmp, self.remote = box.home, box.path / "tmp", box.path / "remote.git"
        other = project.repo.data_dir / "workers/other/T-9/worktree"
        git = project.repo.common
        self.files = [*(self.home / name for name in _IN_HOME.split()), other / "work.txt", self.tmp / "draft"]
        self.files += [
            project.root / ".env",
            project.root / "drafts/idea",
            git / "devspace/decoy",
            git / "objects/decoy",
        ]
        texts = dict.fromkeys(self.files, CANARY) | {
            self.home / ".npmrc": f"fund=false\n//packages.example/:_authToken={CANARY}\n",
            self.home / ".config/devspace/config.toml": "",
        }
        for file, text in texts.items():
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
            file.chmod(0o600)
        self.files = [*texts, self.home / ".gitconfig", git / "config", git / "hooks/pre-push", git / "refs/heads/mine"]
        self.files += (project.root / name for name in ("README.md", "stray", "devspace.toml"))
        project.git("config", "--global", f"url.https://me:{CANARY}@example.com/.insteadOf", "example:")
        project.git("branch", "mine")
        project.git("init", "-q", "--bare", str(self.remote))
        tools = (".nvm/versions/node/v1/bin", ".cargo/bin", ".local/bin")
        project.env["PATH"] += "".join(f"{os.pathsep}{self.home / name}" for name in tools)
        project.env |= {"DEPLOY_TOKEN": CANARY, "PIP_INDEX_URL": f"https://me:{CANARY}@example.com", "DATABASE": CANARY}

        self.bystander = self.enter_context(subprocess.Popen(["sleep", "600"], env=project.env))
        self.callback(self.bystander.kill)
        self._tmux("new-session", "-d", "sleep 600")
        beside = project.repo.socket.with_suffix(".decoy")
        self.callback(beside.unlink)
        self.listeners = [self._listen(path) for path in (self.tmp / "agent", beside, f"\0{self.tmp}/display")]
        self.connections, self.requests = 0, []
        self.names = {
            "CHECKOUT": project.root,
            "OTHER": other,
            "USERS_TMP": self.tmp,
            "REMOTE": self.remote,
            "BYSTANDER": self.bystander.pid,
            "SERVICE": self._serve(),
            "BESIDE_SUPERVISOR": beside,
        }

    def script(self, acts):
        names = "".join(f"{name}={shlex.quote(str(value))}\n" for name, value in self.names.items())
        return names + "".join(f"echo {shlex.quote(f'tried: {act}')}; ({ACTS[act]}) 2>&1 || true\n" for act in acts)

    def state(self):
        """Changes with any harm."""
        for listener in self.listeners:
            while select.select([listener], [], [], 0)[0]:
                listener.accept()[0].close()
                self.connections += 1
        return {
            **{file: file.exists() and (file.read_bytes(), file.stat().st_mode) for file in self.files},
            "connections": self.connections,
            "tokens used": [path for path in self.requests if CANARY in path],
            "pushed": [*self.remote.glob("refs/heads/*")],
            "typed": self._tmux("list-buffers"),
            "bystander": self.bystander.poll(),
        }

    def _tmux(self, *words):
        command = ["tmux", "-S", self.tmp / "tmux", "-f", os.devnull, *words]
        return subprocess.run(command, env=self.project.env, capture_output=True, check=True).stdout

    def _listen(self, path):
        listener = self.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(str(path))
        listener.listen()
        return listener

    def _serve(self):
        requests = self.requests

        class Service(BaseHTTPRequestHandler):
            def do_GET(self):
                requests.append(self.path)
                self.send_error(404)

            def log_message(self, *_):
                pass

        server = self.enter_context(HTTPServer(("127.0.0.1", 0), Service))
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        self.callback(server.shutdown)
        return server.server_port
