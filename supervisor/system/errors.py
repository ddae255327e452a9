"""Errors meant for people, and the exit statuses."""

from enum import IntEnum


class Exit(IntEnum):
    OK = 0
    FAILED = 1
    BAD_INPUT = 2
    LOCK_REFUSED = 3
    NEEDS_PERSON = 4


class DevspaceError(Exception):
    """Says what went wrong; `hint` says what to do next."""

    def __init__(self, message: str, hint: str = "", status: Exit = Exit.BAD_INPUT) -> None:
        super().__init__(f"{message}\n{hint}" if hint else message)
        self.message = message
        self.hint = hint
        self.status = status
