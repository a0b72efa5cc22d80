"""Keeps secret values out of prompts, the journal and reports."""

import re
from collections.abc import Callable, Iterable, Mapping
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath
from typing import Any

from .text import decode

_SECRET_NAME = re.compile(
    r"SECRET|TOKEN(?!IZER|S)|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|APIKEY|(^|_)(KEY|PASS|AUTH|DSN|PAT|WEBHOOK)(_|$)",
    re.IGNORECASE,
)
_NAMES_A_PLACE = re.compile(r"_(FILE|PATH|DIR|SOCK)$|^GIT_CONFIG_KEY_", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s@]+)@")
_ASSIGNMENT = re.compile(
    r"""^[ \t]*(?:export[ \t]+)?([\w.-]+)[ \t]*=[ \t]*(?:"((?:\\.|[^"\\])*)"|'([^']*)'|(.*?)(?:[ \t]+#.*)?$)""",
    re.MULTILINE,
)
_DOTENV = (".env", ".env.*", "*.env", ".envrc")
_SECRET_FILES = (
    *_DOTENV,
    *("*.pem", "*.key", "*.p12", "*.pfx", "id_rsa", "id_ecdsa", "id_ed25519", "credentials.json"),
    *(".netrc", ".pypirc", ".npmrc", ".git-credentials", "secrets.toml", "secrets.y*ml", "secrets.json"),
)
_SAMPLES = (".example", ".sample", ".template", ".dist")
_SHORTEST = 6

Public = Callable[[list[str]], Iterable[str]]


def is_secret_file(path: str, patterns: Iterable[str] = _SECRET_FILES) -> bool:
    name = PurePosixPath(path).name.lower()
    return not name.endswith(_SAMPLES) and any(fnmatch(name, pattern) for pattern in patterns)


class Secrets:
    """Replaces each known value with `[secret:NAME]`."""

    def __init__(
        self, environ: Mapping[str, str], files: Iterable[Path] = (), public: Public = lambda values: ()
    ) -> None:
        """`public` picks the values that the project's own files hold. Hiding those would garble its code."""
        self._names: dict[str, str] = {}
        self._doubtful: set[str] = set()
        for name, value in environ.items():
            self._learn(name, value, secret=_sounds_secret(name))
        for path in files:
            if ".env" in path.name and is_secret_file(path.name, _DOTENV) and path.is_file():
                for name, *values in _ASSIGNMENT.findall(_dotenv(path)):
                    value = "".join(values).strip()
                    self._learn(name, value, secret=_sounds_secret(name) or not _is_word(value))
        for value in public(sorted(self._doubtful)) if self._doubtful else ():
            del self._names[value]
        self._values = sorted(self._names, key=len, reverse=True)

    def _learn(self, name: str, value: str, *, secret: bool) -> None:
        found = [(f"{name}:password", password) for password in _URL_PASSWORD.findall(value)]
        if secret:
            lines = value.splitlines() if "\n" in value else []
            found += [(name, value), (f"{name}:escaped", repr(value)[1:-1])]
            found += [(f"{name}:{number}", line.strip()) for number, line in enumerate(lines, 1)]
        for label, text in found:
            if len(text) >= _SHORTEST:
                self._names.setdefault(text, label)
                if _is_word(text) or not (_sounds_secret(name) or label.endswith(":password") or "\n" in text):
                    self._doubtful.add(text)

    def hide(self, text: str) -> str:
        for value in self._values:
            mark = f"[secret:{self._names[value]}]"
            text = text.replace(value, mark)
            if "..." in text and (value[:_SHORTEST] in text or value[-_SHORTEST:] in text):
                # pytest shortens long values in the middle, which leaves their ends.
                for size in range(min(len(value) - 1, 200), _SHORTEST - 1, -1):
                    text = text.replace(f"{value[:size]}...", f"{mark}...").replace(f"...{value[-size:]}", f"...{mark}")
        return text

    def hide_all(self, data: Any) -> Any:
        """Hides secrets in every string of a JSON value."""
        if isinstance(data, dict):
            return {self.hide_all(key): self.hide_all(value) for key, value in data.items()}
        if isinstance(data, list | tuple):
            return [self.hide_all(item) for item in data]
        return self.hide(data) if isinstance(data, str) else data

    def reveal(self, text: str, within: str | None = None) -> str:
        """Undoes `hide`; with `within`, only for values that this text already holds."""
        for value, name in self._names.items():
            if within is None or value in within:
                text = text.replace(f"[secret:{name}]", value)
        return text

    def occur_in(self, data: bytes) -> bool:
        return any(value.encode(errors="surrogateescape") in data for value in self._values)


def _dotenv(path: Path) -> str:
    data = path.read_bytes()
    try:
        return decode(data)
    except UnicodeDecodeError:
        return data.decode(errors="replace")  # One stray byte must not expose the other values.


def _sounds_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name) and not _NAMES_A_PLACE.search(name))


def _is_word(value: str) -> bool:
    return len(value) < 16 and (value.isalpha() or value.replace(".", "").isdigit())
