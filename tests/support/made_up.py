"""Secrets for tests, built as they run so that none stands in the repository."""

import random
import string

_random = random.Random(15)


def random_text(length):
    """Different at each call, since a process never forgets a secret."""
    return "".join(_random.choices(string.ascii_letters + string.digits, k=length))


def token():
    return "ghp" + "_" + random_text(36)


def private_key():
    edge = "-----{} RSA PRIVATE" + " KEY-----"
    return "\n".join([edge.format("BEGIN"), *(random_text(64) for _ in range(4)), "QUJD==", edge.format("END")])
