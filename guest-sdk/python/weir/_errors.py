"""Turns an exception into the one line that weir shows for a failed record."""

import operator
import traceback
from typing import Any

# Where the builder mounts the author's files. The line to blame is the innermost one there.
PLUGIN_ROOT = "/1/"
_LARGEST_NUMBER = 2**63 - 1


class WeirError(ValueError):
    """A fault that the SDK found. Its message needs no exception name before it."""


def describe(error: BaseException) -> str:
    try:
        text = str(error)
    except Exception:
        text = "(its message cannot be shown)"
    if not isinstance(error, WeirError):
        text = f"{type(error).__name__}: {text}" if text else type(error).__name__
    if isinstance(error, OSError):
        text += "; a running plugin has no files or network"
    places = [
        f"{frame.f_code.co_filename.removeprefix(PLUGIN_ROOT)}:{line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_code.co_filename.startswith(PLUGIN_ROOT)
    ]
    return printable(f"{text} (at {places[-1]})" if places else text)


def printable(text: str) -> str:
    """A lone surrogate would trap the call that carries it to weir."""
    return text.encode(errors="backslashreplace").decode()


def whole_number(number: Any, role: str, least: int = -_LARGEST_NUMBER) -> int:
    """Checks a number here, since one that does not fit the WIT would trap the whole call."""
    if isinstance(number, bool) or not hasattr(number, "__index__"):
        raise WeirError(f"{role} must be an int, not {type(number).__name__}")
    whole = operator.index(number)
    if not least <= whole <= _LARGEST_NUMBER:
        raise WeirError(f"{role} cannot be {whole}")
    return whole
