"""Agents see plain text with LF line ends; a file keeps its own encoding, BOM and line ends."""

import codecs
import io
import json
import re
import tokenize
from collections import Counter

from .files import File
from .lines import hunks

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


def _encoding(path: str, data: bytes) -> str:
    if path.endswith((".py", ".pyi")):
        return tokenize.detect_encoding(io.BytesIO(data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")).readline)[0]
    return json.detect_encoding(data)


def _lines(path: str, file: File) -> list[str]:
    try:
        text = file.data.decode(_encoding(path, file.data))
    except (SyntaxError, UnicodeError):
        raise ValueError(f"{path} is not text in UTF-8 or in an encoding that it declares.") from None
    if "\0" in text:
        raise ValueError(f"{path} is a binary file.")
    return _LINE.findall(text)


def _unix(line: str) -> str:
    return line.rstrip("\r\n") + "\n" if line.endswith(("\r", "\n")) else line


def text(path: str, file: File) -> str:
    """Raises ValueError for a file that is not text."""
    return "".join(map(_unix, _lines(path, file)))


def text_or_nothing(path: str, file: File | None) -> str:
    try:
        return text(path, file) if file else ""
    except ValueError:
        return ""


def rewritten(path: str, old: File | None, content: str) -> File:
    """`content` in the form of the file that it replaces. Lines that stay keep their own ends."""
    if old is None:
        return File(_encoded(path, content, b""))
    lines = _lines(path, old)
    ends = Counter(line[len(line.rstrip("\r\n")) :] for line in lines if line.endswith(("\r", "\n")))
    usual = ends.most_common(1)[0][0] if ends else "\n"
    new = [_unix(line) for line in _LINE.findall(content.removeprefix("\ufeff"))]
    if len(ends) <= 1:
        return File(_encoded(path, "".join(new).replace("\n", usual), old.data), old.mode)
    for hunk in reversed(hunks([_unix(line) for line in lines], new)):
        lines[hunk.start : hunk.end] = [line.replace("\n", usual) for line in new[hunk.new_start : hunk.new_end]]
    return File(_encoded(path, "".join(lines), old.data), old.mode)


def _encoded(path: str, content: str, old: bytes) -> bytes:
    try:
        encoding = _encoding(path, old)
        if path.endswith((".py", ".pyi")) and encoding != "utf-8-sig":
            encoding = _encoding(path, content.encode(errors="replace"))  # Python obeys the new first lines.
        if old.startswith(codecs.BOM_UTF16_BE):
            return codecs.BOM_UTF16_BE + content.encode("utf-16-be")
        return content.encode(encoding)
    except UnicodeEncodeError as error:
        character = ascii(error.object[error.start])
        raise ValueError(f"{path} is saved as {error.encoding}, which has no {character}. Use an escape.") from None
    except SyntaxError as error:
        raise ValueError(f"{path}: {error}") from None
