"""Where child processes may write, and which variables they get."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from . import posix

Method = Literal["bubblewrap", "Landlock", "none"]

_CREDENTIALS = re.compile(r"ANTHROPIC_.*|CLAUDE_CODE_OAUTH_TOKEN|(OPENAI|CODEX|GEMINI|OPENROUTER)_API_KEY")
_CLOUD_CREDENTIALS = {
    "bedrock": re.compile("AWS_(ACCESS_KEY_ID|SECRET_ACCESS_KEY|SESSION_TOKEN|BEARER_TOKEN_BEDROCK|WEB_IDENTITY.*)"),
    "vertex": re.compile("GOOGLE_APPLICATION_CREDENTIALS"),
}
_BUBBLEWRAP = ("--ro-bind", "/", "/", "--dev-bind", "/dev", "/dev", "--unshare-pid", "--proc", "/proc")
# Root in a CI container needs these for files of other owners. Without the rest, it cannot undo the mounts.
_ROOT_KEEPS = ("CHOWN", "DAC_OVERRIDE", "FOWNER", "KILL", "NET_BIND_SERVICE", "SETGID", "SETUID")


def credentials(environ: Mapping[str, str], backend: str, passed: Iterable[str]) -> list[str]:
    """The names of the variables that open the model service."""
    patterns = [_CREDENTIALS, *(pattern for name, pattern in _CLOUD_CREDENTIALS.items() if name == backend)]
    return [name for name in environ if name not in passed and any(pattern.fullmatch(name) for pattern in patterns)]


def _bubblewrap() -> list[str]:
    keeps = [word for name in _ROOT_KEEPS for word in ("--cap-add", f"CAP_{name}")] if posix.is_root() else []
    return [shutil.which("bwrap") or "bwrap", *_BUBBLEWRAP, "--cap-drop", "ALL", *keeps]


def best_method() -> Method:
    # bubblewrap is often installed but forbidden, in containers above all, so it is tried.
    if shutil.which("bwrap") and not subprocess.run([*_bubblewrap(), "true"], capture_output=True).returncode:
        return "bubblewrap"
    return "Landlock" if posix.has_landlock() else "none"


def keeper(*, landlock: Sequence[Path] = (), limit: bool = False, gentle: bool = False) -> list[str]:
    """The start of a command line whose program, and all that it starts, cannot outlive this process."""
    path = [str(Path(__file__).parents[2]), *sys.path]
    orders = {"path": path, "parent": os.getpid(), "landlock": [*map(str, landlock)], "limit": limit, "gentle": gentle}
    return [sys.executable, "-I", "-S", str(Path(__file__).with_name("keeper.py")), json.dumps(orders)]


@dataclass(frozen=True)
class Confinement:
    """Only bubblewrap can make a folder inside a writable one read-only, or hide it."""

    method: Method
    writable: Sequence[Path] = ()
    read_only: Sequence[Path] = ()
    hidden: Sequence[Path] = ()

    def wrap(self, argv: Sequence[str]) -> list[str]:
        writable = _existing([*self.writable, *_scratch_folders()])
        if self.method != "bubblewrap":
            return [*keeper(landlock=writable if self.method == "Landlock" else (), limit=True), *argv]
        # A mount point cannot be removed, as pytest does with its temporary folder, so none is made needlessly.
        outermost = (path for path in writable if set(writable).isdisjoint(path.parents))
        mounts = {path: ["--bind", str(path), str(path)] for path in outermost}
        mounts |= {path: ["--ro-bind", str(path), str(path)] for path in _existing(self.read_only)}
        for path in _existing(self.hidden):
            mounts[path] = ["--tmpfs", str(path)] if path.is_dir() else ["--ro-bind", os.devnull, str(path)]
        options = [word for path in sorted(mounts) for word in mounts[path]]  # Parents sort first, so children win.
        return [*keeper(limit=True), *_bubblewrap(), *options, "--", *argv]


def credential_files() -> list[Path]:
    config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    named = (os.environ.get(name) for name in ("ANTHROPIC_CONFIG_DIR", "ANTHROPIC_IDENTITY_TOKEN_FILE"))
    return [config / "anthropic", *(Path(name) for name in named if name)]


def _scratch_folders() -> list[Path]:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    if os.access(cache.parent, os.W_OK):
        cache.mkdir(exist_ok=True)
    return [cache, *map(Path, (tempfile.gettempdir(), "/tmp", "/var/tmp", "/dev/shm"))]


def _existing(paths: Iterable[Path]) -> list[Path]:
    return [path.resolve() for path in paths if os.path.exists(path)]
