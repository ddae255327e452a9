import random
import string

import pytest

from devspace.supervisor.system import secrets
from devspace.supervisor.system.text import one_line
from tests.support.made_up import private_key, random_text, token


@pytest.mark.parametrize(
    "name", ["GH_TOKEN", "DB_PASS", "PGPASSWORD", "MYSQL_PWD", "STRIPE_SECRET_KEY", "npm_config__authToken", "apiKey"]
)
def test_a_value_is_secret_by_its_name(name):
    value = random_text(14).lower()
    assert secrets.mask(f"got {value}.") == f"got {value}."
    secrets.learn({name: value})
    assert secrets.mask(f"got {value}.") == f"got [{name}]."
    assert secrets.find(f"x = '{value}'") == {value: f"the value of {name}"}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PASSWORD_ADMIN", "correct-horse"),
        ("SECRET_KEY_BASE", "battery.staple"),
        ("API_TOKEN_2", "tumbleweed42"),
        ("TOKEN_STAGING", "7f3a9c1e5b2d8f40"),
        ("AUTH_ADMIN", "ann:marmalade"),
    ],
)
def test_a_name_may_go_on_after_its_secret_word(name, value):
    secrets.learn({name: value})
    assert secrets.mask(value) == f"[{name}]"


def test_a_value_is_secret_by_its_shape():
    value, password = f"a1B2{random_text(28)}", random_text(10)
    secrets.learn({"ACME": value, "DATABASE_URL": f"postgres://app:{password}%40x@db/app"})
    assert secrets.mask(f"{value} postgres://app:{password}%40x@db/app {password}@x") == (
        "[ACME] postgres://app:[DATABASE_URL]@db/app [DATABASE_URL]"
    )


def test_ordinary_values_stay():
    ordinary = {
        "PATH": "/usr/local/bin:/usr/bin",
        "PWD": "/home/me/mastodon",
        "SSH_AUTH_SOCK": "/tmp/ssh-abc/agent.12",
        "GOOGLE_APPLICATION_CREDENTIALS": "/home/me/key.json",
        "GIT_CONFIG_KEY_0": "core.hooksPath",
        "MAX_THINKING_TOKENS": "31999000",
        "TOKENIZERS_PARALLELISM": "disabled",
        "POSTGRES_PASSWORD": "postgres",
        "DB_PASSWORD": "mastodon",
        "OPENAI_API_KEY": "your-api-key-here",
        "SHORT_TOKEN": "abc",
        "AUTH_BACKEND": "django.contrib.auth.backends.ModelBackend",
        "AUTH_STRATEGY": "keycloak",
        "TOKEN_EXPIRY": "15minutes",
        "ACCESS_TOKEN_LIFETIME_MS": "86400000",
        "TOKEN_ALGORITHM": "sha256",
        "PASSWORD_HASHER": "argon2id",
        "SECRET_STORE": "parameter-store",
        "COOKIE_SECURE_POLICY": "SameAsRequest",
        "AUTH_URL": "https://example.com/login",
        "NEXT_PUBLIC_MAPS_KEY": random_text(30),
        "GITHUB_SHA": "".join(random.Random(1).choices(string.hexdigits.lower(), k=40)),
        "DATABASE_URL": "postgres://user:password@localhost:5432/app",
    }
    secrets.learn(ordinary)
    text = " ".join([*ordinary.values(), "redis://:${PASSWORD}@cache", "ghp_" + "x" * 36, "http://host:80/a@b"])
    assert secrets.mask(text) == text
    assert not secrets.find(text)


def test_known_shapes_need_no_learning():
    key = private_key()
    for text in (key, key.replace("\n", "\\n"), " ".join(key.split()), key[:150]):
        assert secrets.mask(f"a {text}").startswith("a [private key]")
        assert key.splitlines()[1] not in secrets.mask(text)
        assert list(secrets.find(text).values()) == ["a private key"]
    assert secrets.mask(f"use {token()}, please") == "use [token], please"
    assert not secrets.find(f'if line == "{key.splitlines()[0]}":')


def test_an_unknown_password_in_a_url_is_masked_but_may_be_committed():
    text = f"amqp://app:{random_text(9)}@queue"
    assert secrets.mask(text) == secrets.mask(secrets.mask(text)) == "amqp://app:[password]@queue"
    assert not secrets.find(text)


@pytest.mark.parametrize(
    "password", [f"a1B2{random_text(20)}", random.Random(0).randbytes(16).hex()], ids=["mixed", "hex"]
)
def test_a_generated_password_for_a_public_host_may_not_be_committed(password):
    assert secrets.find(f"'postgres://app:{password}@db.acme.io:5432/app'") == {password: "a password in a URL"}
    for host in ("localhost:5432", "db", "127.0.0.1", "[::1]", "db.example.com", "db.test"):
        assert not secrets.find(f"postgres://app:{password}@{host}/app")
    assert not secrets.find("https://user:password1234@acme.io")


@pytest.mark.parametrize(
    ("name", "layout"),
    [
        (".env", "PORT=3000\nexport API_TOKEN={} # ours\n"),
        (".env", 'A=1\r\nAPI_TOKEN="{}"\r\n'),
        (".npmrc", "//registry.example.com/:_authToken={}\n"),
        ("local.json", '{{"db": {{"password": "{}", "user": "app"}}}}'),
        ("local.yml", "db:\n  password: {}\n"),
        ("master.key", "{}\n"),
    ],
)
def test_the_secrets_of_a_file_are_learned(tmp_path, name, layout):
    value = random_text(16).lower()
    (tmp_path / name).write_text(layout.format(value))
    secrets.learn_files(tmp_path, [name, "missing"])
    assert value not in secrets.mask(f"it said {value}")


def test_secret_files_are_known_by_name():
    assert all(map(secrets.is_secret_file, [".env", "api/.env.local", "prod.env", "deploy/id_ed25519"]))
    assert not any(map(secrets.is_secret_file, [".env.example", ".env.d.ts", "env.py", "id_rsa.pub", ".envrc"]))


def test_cutting_a_line_leaves_no_half_of_a_secret():
    assert one_line(f"it was {token()} and more than fits in here", 30) == "it was [token] and more than …"
