"""The kinds of value that flags take. argparse puts the flag's name before each complaint."""

import math
from argparse import ArgumentTypeError
from contextlib import suppress


def count(text: str) -> int:
    with suppress(ValueError):
        if (number := int(text)) > 0:
            return number
    raise ArgumentTypeError(f"{text!r} is not a whole number above 0")


def percent(text: str) -> float:
    with suppress(ValueError):
        if 0 <= (number := float(text.removesuffix("%"))) < math.inf:
            return number
    raise ArgumentTypeError(f"{text!r} is not a percentage, such as 2.5")


def setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name, value


def share(text: str) -> float:
    if (number := percent(text)) > 100:
        raise ArgumentTypeError(f"{text!r} is above 100 percent")
    return number


def rate(text: str) -> float:
    with suppress(ValueError):
        if 0 < (number := float(text)) < math.inf:
            return number
    raise ArgumentTypeError(f"{text!r} is not a number above 0")


def address(text: str) -> int:
    with suppress(ValueError):
        if 0 <= (number := int(text.replace("$", "0x", 1), 0)) <= 0xFFFF:
            return number
    raise ArgumentTypeError(f"{text!r} is not an address from 0 to 0xFFFF, such as 0x200 or $200")


def offset(text: str) -> int:
    with suppress(ValueError):
        return int(text.replace("$", "0x", 1), 0)
    raise ArgumentTypeError(f"{text!r} is not a whole number, such as 0x555555554000")
