"""Reading, bounding and wording text."""

import difflib
import hashlib
import json
import re
from collections.abc import Iterable

COLOUR = re.compile(r"(\x1b\[[0-9;]*m)")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def decode(data: bytes) -> str:
    """UTF-8, or the encoding that a byte order mark declares, with LF line ends."""
    return data.decode(json.detect_encoding(data)).replace("\r\n", "\n").replace("\r", "\n")


def printable(text: str) -> str:
    """Spells out the characters that a terminal would act on, or that cannot be encoded."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def cut(text: str, limit: int) -> str:
    """Keeps the start and the end, where causes and conclusions are."""
    if len(text) <= limit:
        return text
    head = limit * 2 // 3
    return f"{text[:head]}...[{len(text) - limit} characters cut]...{text[len(text) - (limit - head) :]}"


def headline(text: str, limit: int = 100) -> str:
    line = text.strip().partition("\n")[0]
    return line if len(line) <= limit else line[: limit - 3] + "..."


def count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number} {noun}s"


def listed(names: Iterable[str], most: int = 5) -> str:
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def nearest(name: str, known: Iterable[str]) -> str:
    """A sentence for an error about an unknown name."""
    known = sorted(known)
    if close := difflib.get_close_matches(name, known, n=1):
        return f"Did you mean {close[0]}?"
    return f"There are: {listed(known, 20)}." if known else "There are none."


def mentions(text: str, word: str) -> bool:
    return re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text) is not None


def digest(*parts: object) -> str:
    """A short name that is the same whenever these parts are."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:12]


def paragraphs(*parts: str | None) -> str:
    return "\n\n".join(filter(None, parts))


def uncoloured(text: str) -> str:
    return COLOUR.sub("", text)
