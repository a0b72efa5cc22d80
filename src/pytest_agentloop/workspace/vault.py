"""Copies of the files that git could not bring back, for as long as foreign code runs."""

import contextlib
import os
import shutil
import stat
from pathlib import Path
from typing import NamedTuple

from . import files
from .files import File

COPY_EACH = 16 << 20
COPY_TOTAL = 512 << 20

Signature = tuple[int, int, int, int]


class Saved(NamedTuple):
    """`offset` is into the pack. A file too large to copy is hard-linked, which survives deletion but not rewriting."""

    signature: Signature | None
    offset: int | None = None


def signature(path: str | Path) -> Signature | None:
    try:
        about = os.lstat(path)
    except OSError:
        return None
    if not (stat.S_ISREG(about.st_mode) or stat.S_ISLNK(about.st_mode)):
        return None
    return about.st_mode, about.st_size, about.st_ino, about.st_ctime_ns


class Vault:
    def __init__(self, root: Path, folder: Path) -> None:
        self._root, self.folder = root, folder
        self._pack = folder / "pack"
        self._saved: dict[str, Saved] = {}

    def save(self, paths: list[str], *, copy: bool = True) -> dict[str, Saved]:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._pack.open("ab") as pack:
            for path in paths:
                full = f"{self._root}/{path}"
                now = signature(full)
                if path in self._saved and self._saved[path].signature == now:
                    continue
                self._saved[path] = Saved(now)
                if not now:
                    continue
                if not copy or now[1] > COPY_EACH or pack.tell() > COPY_TOTAL:
                    with contextlib.suppress(OSError):
                        os.link(full, self.folder / str(now[2]), follow_symlinks=False)
                    self._saved[path] = Saved(signature(full))
                    continue
                with contextlib.suppress(PermissionError, FileNotFoundError):
                    data = os.fsencode(os.readlink(full)) if stat.S_ISLNK(now[0]) else Path(full).read_bytes()
                    self._saved[path] = Saved((now[0], len(data), *now[2:]), pack.tell())
                    pack.write(data)
        return {path: self._saved[path] for path in paths}

    def load(self, saved: Saved) -> File | None:
        if not saved.signature or saved.offset is None:
            return None
        mode, size, *_ = saved.signature
        with self._pack.open("rb") as pack:
            pack.seek(saved.offset)
            return File(pack.read(size), files.LINK if stat.S_ISLNK(mode) else stat.S_IMODE(mode))

    def relink(self, path: str, saved: Saved) -> bool:
        """Brings back a deleted file that was too large to copy."""
        if not saved.signature or not (link := self.folder / str(saved.signature[2])).exists():
            return False
        (self._root / path).parent.mkdir(parents=True, exist_ok=True)
        os.link(link, self._root / path, follow_symlinks=False)
        return True

    def discard(self) -> None:
        self._saved.clear()
        shutil.rmtree(self.folder, ignore_errors=True)
