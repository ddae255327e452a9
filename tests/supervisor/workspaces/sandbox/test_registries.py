"""A private registry's login stays outside, until the setting that the failure names is added."""

import base64
import json
import re
import threading
import tomllib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from devspace.supervisor.workspaces.sandbox.hints import with_advice
from tests.supervisor.workspaces.sandbox.test_confinement import confined, output

TOKEN = "made-up-4471"
NPM = "npm view @acme/tides version"
PIP = "python -m pip index versions --disable-pip-version-check tides"


class Registry(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        logins = (f"Bearer {TOKEN}", "Basic " + base64.b64encode(f"me:{TOKEN}".encode()).decode())
        self.server.asked += 1
        self.send_response(200 if self.headers["authorization"] in logins else 401)
        package = {"name": "@acme/tides", "version": "7.7.7"}
        if self.path.startswith("/simple"):
            kind, body = "text/html", '<a href="tides-7.7.7.tar.gz">tides-7.7.7.tar.gz</a>'
        else:
            kind = "application/json"
            body = json.dumps(package | {"dist-tags": {"latest": "7.7.7"}, "versions": {"7.7.7": package}})
        self.send_header("content-type", kind)
        self.end_headers()
        self.wfile.write(body.encode())


@pytest.fixture
def registry():
    with ThreadingHTTPServer(("127.0.0.1", 0), Registry) as server:
        server.asked = 0
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def npmrc(token):
    return f"registry=http://HOST/\n//HOST/:_authToken={token}\n"


def trial(*values):
    return pytest.param(*values, marks=pytest.mark.trial)


@pytest.mark.parametrize(
    ("command", "files", "variables", "setting"),
    [
        (NPM, {".npmrc": npmrc(TOKEN)}, {}, 'read = ["~/.npmrc"]'),
        (NPM, {".npmrc": npmrc("${ACME}")}, {"ACME": TOKEN}, 'env = ["ACME"]'),
        trial(NPM, {"work/rc": npmrc(TOKEN)}, {"NPM_CONFIG_USERCONFIG": "HOME/work/rc"}, 'read = ["~/work/rc"]'),
        trial(PIP, {}, {"PIP_INDEX_URL": f"http://me:{TOKEN}@HOST/simple"}, 'env = ["PIP_INDEX_URL"]'),
        trial(
            PIP,
            {".config/pip/pip.conf": f"[global]\nindex-url = http://me:{TOKEN}@HOST/simple\n"},
            {},
            'read = ["~/.config/pip/pip.conf"]',
        ),
        trial(
            PIP,
            {".netrc": f"machine 127.0.0.1 login me password {TOKEN}\n"},
            {"PIP_INDEX_URL": "http://HOST/simple"},
            'read = ["~/.netrc"]',
        ),
    ],
)
def test_the_setting_that_a_refusal_names_lets_the_login_in(project, registry, command, files, variables, setting):
    def filled(text):
        return text.replace("HOST", f"127.0.0.1:{registry.server_port}").replace("HOME", str(project.sandbox.home))

    for name, text in files.items():
        project.write(project.sandbox.home / name, filled(text))
    project.env |= {name: filled(value) for name, value in variables.items()}
    folder = confined(project)
    seen = output(project, folder, "env; grep -rs . ~/.npmrc ~/.netrc ~/.config ~/work")
    assert TOKEN not in seen and filled("HOST") in seen
    said = output(project, folder, command)
    assert registry.asked and "7.7.7" not in said and "notice" not in said
    assert re.findall("add (.*) under", with_advice("It failed", folder, said)) == [setting]
    assert "7.7.7" in output(project, confined(project, **tomllib.loads(setting)), command)
    assert not any(TOKEN in file.read_text() for file in (folder.path / "settings").iterdir())


def test_no_login_is_suggested_for_another_tools_failure(project):
    (project.sandbox.home / ".npmrc").write_text(npmrc(TOKEN))
    said = "No matching distribution found for tides\nexpected 200, got 401 Unauthorized"
    assert with_advice("It failed", confined(project), said) == "It failed"
