"""Keeps secret values out of prompts, the journal and reports."""

import html
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import quote
from xml.sax.saxutils import escape

from dotenv.parser import parse_stream

from .text import encodable

_SECRET_NAME = re.compile(
    r"SECRET|TOKEN(?!IZER|S)|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|APIKEY|EXTRAHEADER"
    r"|(^|[_.-])(KEY|PASS|AUTH|DSN|PAT|WEBHOOK)([_.-]|$)",
    re.IGNORECASE,
)
_NAMES_A_PLACE = re.compile(r"_(FILE|PATH|DIR|SOCK)$|^GIT_CONFIG_KEY_", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s@]+)@")
# `name = "value"` and `name: value`, as TOML, INI, JSON, YAML and Python have them.
_QUOTED_SETTING = re.compile(r"""(?<![\w.-])([\w.-]+)["'\]]*[ \t]*[:=][ \t]*(?:"([^"\n]+)"|'([^'\n]+)')""")
_BARE_SETTING = re.compile(r"""^[ \t-]*([\w.]+[\w.-]*)[ \t]*[:=][ \t]*([^\s"'].*?)(?:[ \t]+#.*)?\s*$""", re.MULTILINE)
_DOTENV = (".env", ".env.*", "*.env", ".envrc")
_KEY_FILES = (
    *_DOTENV,
    *("*.pem", "*.key", "*.p12", "*.pfx", "id_rsa", "id_ecdsa", "id_ed25519", "credentials.json"),
    *(".netrc", ".pypirc", ".npmrc", ".git-credentials", "secrets.toml", "secrets.y*ml", "secrets.json"),
)
_KEY_FILE = re.compile("|".join(pattern.replace(".", r"\.").replace("*", ".*") for pattern in _KEY_FILES))
_SAMPLES = (".example", ".sample", ".template", ".dist")
_SHORTEST = 6

Public = Callable[[list[str]], Iterable[str]]


class _Found(NamedTuple):
    """A value that is `doubtful` may be an ordinary word of the project."""

    label: str
    value: str
    doubtful: bool


def is_key_file(path: str) -> bool:
    name = path.rpartition("/")[2].lower()
    return bool(_KEY_FILE.fullmatch(name)) and not name.endswith(_SAMPLES)


def is_dotenv(path: str) -> bool:
    return is_key_file(path) and any(fnmatch(PurePosixPath(path).name.lower(), pattern) for pattern in _DOTENV)


def sounds_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name) and not _NAMES_A_PLACE.search(name))


class Secrets:
    """Replaces each known value with `[secret:NAME]`."""

    def __init__(
        self, environ: Mapping[str, str], files: Iterable[Path] = (), public: Public = lambda values: ()
    ) -> None:
        """`public` picks the values that the project's own files hold. Hiding those would garble its code."""
        found = [each for name, value in environ.items() for each in _in_setting(name, value, sounds_secret(name))]
        found += [each for path in files for each in _in_file(path)]
        found = [each for each in found if len(each.value) >= _SHORTEST]
        doubtful = sorted({each.value for each in found if each.doubtful})
        ordinary = set(public(doubtful)) if doubtful else set()
        self._labels: dict[str, str] = {}
        for label, value, _ in found:
            if value not in ordinary and value not in self._labels:
                self._learn(label, value)
        self._values = sorted(self._labels, key=len, reverse=True)

    def _learn(self, label: str, value: str) -> None:
        """Each spelling gets a label of its own, so that `reveal` restores the right one."""
        taken = set(self._labels.values())
        for spelling in _spellings(value):
            unique, number = label, 1
            while unique in taken:
                number += 1
                unique = f"{label}:{number}"
            taken.add(unique)
            self._labels.setdefault(spelling, unique)

    def hide(self, text: str) -> str:
        for value in self._values:
            mark = f"[secret:{self._labels[value]}]"
            text = text.replace(value, mark)
            if "..." in text and (value[:_SHORTEST] in text or value[-_SHORTEST:] in text):
                # pytest shortens long values in the middle, which leaves their ends.
                for size in range(min(len(value) - 1, 200), _SHORTEST - 1, -1):
                    text = text.replace(f"{value[:size]}...", f"{mark}...").replace(f"...{value[-size:]}", f"...{mark}")
        return text

    def for_agent(self, text: str) -> str:
        """Fit to be sent to a model or a program."""
        return encodable(self.hide(text))

    def hide_all(self, data: Any) -> Any:
        return map_strings(self.hide, data)

    def reveal(self, text: str, within: str | None = None) -> str:
        """Undoes `hide`; with `within`, only for values that this text already holds."""
        for value, label in self._labels.items():
            if within is None or value in within:
                text = text.replace(f"[secret:{label}]", value)
        return text

    def occur_in(self, data: bytes) -> bool:
        return any(value.encode(errors="surrogateescape") in data for value in self._values)


def map_strings(function: Callable[[str], str], data: Any) -> Any:
    """Applies a function to every string of a JSON value."""
    if isinstance(data, dict):
        return {map_strings(function, key): map_strings(function, value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [map_strings(function, item) for item in data]
    return function(data) if isinstance(data, str) else data


def _spellings(value: str) -> list[str]:
    """As it is, and as Python, JSON, XML, HTML and URLs escape it."""
    escaped = [value, repr(value)[1:-1], json.dumps(value)[1:-1]]
    marked_up = [spelling for text in escaped for spelling in (escape(text), escape(text, {'"': "&quot;"}))]
    return list(dict.fromkeys([*escaped, *marked_up, html.escape(value), quote(value, safe="", errors="replace")]))


def _in_file(path: Path) -> Iterator[_Found]:
    data = path.read_bytes()
    # One stray byte must not expose the other values.
    text = data.decode(json.detect_encoding(data), errors="replace")
    if is_dotenv(path.name):
        for binding in parse_stream(io.StringIO(text)):
            if binding.key and binding.value:
                yield from _in_setting(
                    binding.key, binding.value, sounds_secret(binding.key) or not _is_word(binding.value)
                )
        return
    settings = [(name, double or single) for name, double, single in _QUOTED_SETTING.findall(text)]
    if path.suffix != ".py":
        settings += _BARE_SETTING.findall(text)
    for name, value in settings:
        for found in _in_setting(name, value, sounds_secret(name)):
            yield found._replace(doubtful=found.doubtful or not re.search(r"\d", found.value))


def _in_setting(name: str, value: str, secret: bool) -> Iterator[_Found]:
    for password in _URL_PASSWORD.findall(value):
        yield _Found(f"{name}:password", password, _is_word(password))
    if secret:
        parts = [value, *(line.strip() for line in value.splitlines())]
        for part in dict.fromkeys(parts):
            yield _Found(name, part, "\n" not in part and (_is_word(part) or not sounds_secret(name)))


def _is_word(value: str) -> bool:
    return len(value) < 16 and (value.isalpha() or value.replace(".", "").isdigit())
