"""Kinds of argument that several commands take."""

import argparse
import math
import sys
from pathlib import Path


def positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def dollars(text: str) -> float:
    try:
        amount = float(text.removeprefix("$"))
    except ValueError:
        amount = 0
    if not (amount > 0 and math.isfinite(amount)):
        raise argparse.ArgumentTypeError(f"{text!r} is not an amount above 0")
    return amount


def add_task(parser: argparse.ArgumentParser, optional: bool = False) -> None:
    parser.add_argument("task", metavar="ID", nargs="?" if optional else None, help="T-101, or SPRINT/T-101")


def add_text(parser: argparse.ArgumentParser, name: str, purpose: str, optional: bool = False) -> None:
    parser.add_argument("text", metavar=name, nargs="*" if optional else "+", help=f"{purpose}; - reads standard input")


def text_of(args: argparse.Namespace) -> str:
    return sys.stdin.read() if args.text == ["-"] else " ".join(args.text)


def sprint_name(ledger_or_name: str) -> str:
    path = Path(ledger_or_name)
    return path.resolve().stem if path.is_file() or path.suffix == ".md" else ledger_or_name
