"""Files as values: reading and writing them whole, and storing them by hash."""

import contextlib
import glob
import hashlib
import importlib.util
import os
import shutil
import stat
from dataclasses import dataclass
from pathlib import Path

from ..errors import UsageError
from ..redaction import Secrets

LINK = stat.S_IFLNK
PLAIN = 0o644


@dataclass(frozen=True)
class File:
    data: bytes
    mode: int = PLAIN

    @property
    def ref(self) -> str:
        return f"{self.mode:o}:{hashlib.sha256(self.data).hexdigest()[:32]}"


@dataclass(frozen=True)
class Change:
    """Two refs into a `Store`. None means that there is no such file."""

    before: str | None
    after: str | None


Patch = dict[str, Change]


def ref(file: File | None) -> str | None:
    return file.ref if file else None


def read(path: Path) -> File | None:
    if path.is_symlink():
        return File(os.fsencode(path.readlink()), LINK)
    return File(path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) if path.is_file() else None


def temporary(path: Path) -> Path:
    """A fixed name, so that what a crash leaves can be found."""
    return path.with_name(f".agentloop-{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:12]}.tmp")


def replace(path: Path, file: File, *, sync: bool = True) -> None:
    """All or nothing."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = temporary(path)
    draft.unlink(missing_ok=True)
    try:
        if file.mode == LINK:
            draft.symlink_to(os.fsdecode(file.data))
        else:
            with draft.open("wb") as stream:
                stream.write(file.data)
                stream.flush()
                if sync:
                    os.fsync(stream.fileno())
            with contextlib.suppress(OSError, AttributeError):  # Only root can, and needs to, keep another owner.
                owner = (path if path.exists() else path.parent).stat()
                shutil.chown(draft, owner.st_uid, owner.st_gid)
            draft.chmod(file.mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def drop_bytecode(path: Path) -> None:
    """Bytecode is checked by size and whole seconds, so it can outlive a quick edit."""
    if path.suffix == ".py":
        for folder in {path.parent / "__pycache__", Path(importlib.util.cache_from_source(path)).parent}:
            for stale in folder.glob(f"{glob.escape(path.stem)}.*.pyc"):
                stale.unlink(missing_ok=True)


def write(root: Path, name: str, file: File | None) -> None:
    path = root / name
    drop_bytecode(path)
    if file:
        replace(path, file)
        return
    path.unlink(missing_ok=True)
    for folder in path.parents[: name.count("/")]:
        # An emptied folder would still import, as a namespace package.
        if not folder.is_dir() or folder == Path.cwd() or set(os.listdir(folder)) - {"__pycache__"}:
            break
        shutil.rmtree(folder)


class Store:
    """Contents by hash. Those that hold a secret stay out of the results, which CI jobs publish."""

    def __init__(self, public: Path, private: Path, secrets: Secrets) -> None:
        self._public, self._private, self._secrets = public, private, secrets

    def put(self, file: File | None) -> str | None:
        if not file:
            return None
        name = file.ref
        path = (self._private if self._secrets.occur_in(file.data) else self._public) / name.partition(":")[2]
        if not path.exists():
            # Branches may store the same content at once, so each writes under its own name.
            draft = path.with_suffix(f".{os.urandom(4).hex()}")
            replace(draft, File(file.data, 0o600))
            draft.replace(path)
        return name

    def get(self, name: str | None) -> File | None:
        if name is None:
            return None
        mode, _, digest = name.partition(":")
        for folder in (self._public, self._private):
            if (folder / digest).exists():
                return File((folder / digest).read_bytes(), int(mode, 8))
        raise UsageError(f"{self._public / digest} is missing, so this run cannot go on. Start a new one.")
