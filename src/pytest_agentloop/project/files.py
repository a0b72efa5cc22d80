"""Files as values, read and written whole."""

import contextlib
import functools
import hashlib
import os
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

# The modes that git knows. The other bits stay with the file on disk.
PLAIN, EXECUTABLE, LINK = "100644", "100755", "120000"

_MANY_FOLDERS = 100


@dataclass(frozen=True)
class File:
    data: bytes
    mode: str = PLAIN


def read(path: Path, like: File | None = None) -> File | None:
    """Windows has no executable bit, so there the mode is that of `like`."""
    if path.is_symlink():
        return File(os.fsencode(path.readlink()), LINK)
    if not path.is_file():
        return None
    if os.name == "nt":
        return File(path.read_bytes(), like.mode if like else PLAIN)
    return File(path.read_bytes(), EXECUTABLE if path.stat().st_mode & stat.S_IXUSR else PLAIN)


def temporary(path: Path) -> Path:
    """A fixed name, so that what a crash leaves can be found."""
    return path.with_name(f".agentloop-{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:12]}.tmp")


def replace(path: Path, file: File, *, sync: bool = True) -> None:
    """All or nothing. The file keeps its owner and its permissions."""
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
            draft.chmod(_permissions(path if path.is_file() else draft, file.mode))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _permissions(model: Path, mode: str) -> int:
    bits = stat.S_IMODE(model.stat().st_mode)
    if bool(bits & stat.S_IXUSR) == (mode == EXECUTABLE):
        return bits
    return bits | (bits & 0o444) >> 2 if mode == EXECUTABLE else bits & ~0o111


def write(root: Path, name: str, file: File | None, *, sync: bool = True) -> None:
    """None deletes the file, and the folders that this leaves empty."""
    path = root / name
    _drop_bytecode(path)
    if file:
        replace(path, file, sync=sync)
        return
    if path.is_symlink() or path.is_file():
        path.unlink()
    for folder in path.parents[: name.count("/")]:
        # An emptied folder would still import, as a namespace package.
        if not folder.is_dir() or folder == Path.cwd() or set(os.listdir(folder)) - {"__pycache__"}:
            break
        remove(folder)


def remove(path: Path) -> None:
    """A file, a link or a whole folder, whatever its permissions."""
    if path.is_symlink() or not path.is_dir():
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            path.unlink()
        return
    folders = [folder for folder, _, _ in os.walk(path, topdown=False)]
    if len(folders) > _MANY_FOLDERS:  # Most of the time is spent waiting for the disk.
        with ThreadPoolExecutor(16) as pool:
            pool.map(functools.partial(shutil.rmtree, ignore_errors=True), folders)
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        with contextlib.suppress(OSError):
            path.chmod(0o700)
            for inner in path.iterdir():
                if not inner.is_symlink():
                    inner.chmod(0o700)
                remove(inner)
            path.rmdir()


def _drop_bytecode(path: Path) -> None:
    """Bytecode is checked by size and whole seconds, so it can outlive a quick edit."""
    cache = path.parent / "__pycache__"
    if path.suffix == ".py" and cache.is_dir() and not cache.is_symlink():
        for name in os.listdir(cache):
            if name.startswith(f"{path.stem}."):
                remove(cache / name)
