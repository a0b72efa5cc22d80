"""The working tree at one moment, uncommitted work included."""

import os
import stat
from dataclasses import dataclass

from ..events import Origin
from .files import LINK, File
from .git import names
from .repository import Repository, Status
from .store import Store, Tree

# Larger files that git does not already hold are data, and are treated like ignored ones.
LARGEST_FILE = 50 << 20
MANY_FILES = 200
_SUBMODULE = "160000"


@dataclass(frozen=True)
class Snapshot:
    """`outside` is what the checkout has and the tree lacks: ignored files, submodules and very large files."""

    tree: Tree
    commit: str
    branch: str
    status: Status
    outside: list[str]

    @property
    def origin(self) -> Origin:
        return Origin(self.tree.id, self.commit, self.branch)


def take(repository: Repository, store: Store) -> Snapshot:
    commit, branch, status = repository.head(), repository.branch(), repository.status()
    known, unknown = _from_the_index(repository, set(status.changed))
    outside = [path.rstrip("/") for path in status.ignored]
    to_read = []
    for path in dict.fromkeys([*unknown, *status.untracked]):
        about = _stat(f"{repository.root}/{path}")
        if not about:
            continue
        is_small_file = stat.S_ISREG(about.st_mode) and about.st_size <= LARGEST_FILE
        if stat.S_ISLNK(about.st_mode) or (is_small_file and os.access(f"{repository.root}/{path}", os.R_OK)):
            to_read.append(path)
        elif stat.S_ISREG(about.st_mode) or os.path.exists(f"{repository.root}/{path}/.git"):
            outside.append(path.rstrip("/"))
    if len(to_read) > MANY_FILES:
        store.pack(repository.root / path for path in to_read)
    return Snapshot(store.build("", known, repository.root, to_read), commit, branch, status, outside)


def _from_the_index(repository: Repository, changed: set[str]) -> tuple[dict[str, str], list[str]]:
    """The entries that git holds just as they are on disk, and the other paths of the index."""
    clean, others = {}, []
    for row in names(repository.git.run("ls-files", "--stage", "-v", "-z")):
        about, path = row.split("\t", 1)
        tag, mode, blob, _ = about.split()
        if tag == "H" and mode != _SUBMODULE and path not in changed:
            clean[path] = (mode, blob)
        else:
            others.append(path)
    blobs = "".join(f"{blob}\n" for _, blob in clean.values()).encode()
    sizes = repository.git.run("cat-file", "--batch-check=%(objectsize)", "--buffer", stdin=blobs).splitlines()
    known = {}
    for (path, (mode, blob)), size in zip(clean.items(), sizes, strict=True):
        # Another size means that git converts the file, as it does for line ends and LFS.
        on_disk = _stat(f"{repository.root}/{path}")
        if on_disk and size == b"%d" % on_disk.st_size:
            known[path] = f"{mode}:{blob}"
        else:
            others.append(path)
    return known, others


def _stat(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError:
        return None


def differing(repository: Repository, snapshot: Snapshot, revision: str) -> list[str]:
    """The paths in which a snapshot that has just been taken differs from a commit or a tree."""
    options = ("--name-only", "--no-renames", "--no-ext-diff", "--no-relative", "--ignore-submodules=all", "-z")
    changed = names(repository.git.run("diff", *options, revision, "--"))
    return sorted({*changed, *(path for path in snapshot.status.untracked if path in snapshot.tree)})


def as_checked_out(repository: Repository, snapshot: Snapshot, revision: str) -> Tree:
    """The files of a commit or a tree, as they would be on disk."""
    paths = [path for path in differing(repository, snapshot, revision) if path not in snapshot.outside]
    entries: dict[str, str | None] = dict.fromkeys(paths)
    for path, entry in repository.committed(paths, revision).items():
        mode, _, blob = entry.partition(":")
        if mode != _SUBMODULE:
            how = ("blob",) if mode == LINK else ("--filters", f"--path={path}")
            entries[path] = snapshot.tree.store.put(File(repository.git.run("cat-file", *how, blob), mode))
    return snapshot.tree.having(entries)
