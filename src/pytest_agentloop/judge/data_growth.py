"""Tells a file of test data that only gained from one that lost something."""

import contextlib
import json
from typing import Any

from ..project.lines import hunks


def only_gained(old: str, new: str) -> bool:
    with contextlib.suppress(ValueError, RecursionError):
        return _json_holds(json.loads(old), json.loads(new))
    # A comma at the end of a line comes and goes with the lines after it.
    before, after = ([line.rstrip(", \t") for line in text.rstrip("\n").split("\n")] for text in (old, new))
    return bool(old) and all(not any(before[hunk.start : hunk.end]) for hunk in hunks(before, after))


def _json_holds(old: Any, new: Any) -> bool:
    if isinstance(old, dict) and isinstance(new, dict):
        return all(key in new and _json_holds(value, new[key]) for key, value in old.items())
    if isinstance(old, list) and isinstance(new, list):
        rest = iter(new)
        return all(any(_json_holds(item, other) for other in rest) for item in old)
    return repr(old) == repr(new)
