"""Makes a commit of a patch's own hunks. Nothing here changes a file, the index or a branch."""

import ast
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath

from ..events import Edit, Patch
from . import units
from .files import LINK, File
from .git import Git, GitError
from .lines import Conflict, merge_lines
from .repository import Repository
from .store import Store, Tree, index_info

TRAILER = "Agentloop-Run"
_FALLBACK = {"NAME": "pytest-agentloop", "EMAIL": "agentloop@localhost"}


class Entangled(Exception):
    """The change rests on work that is not committed. The argument is a file of that work."""


def own_entries(repository: Repository, store: Store, patch: Patch, parent: str) -> Patch:
    """What the patch does to the parent's entries, without the user's uncommitted lines. Raises Entangled."""
    committed, ignored = repository.committed(list(patch), parent), repository.ignores(patch)
    edits = {}
    for path, edit in patch.items():
        if path not in ignored or path in committed:
            try:
                entry = _own_entry(repository, store, path, committed.get(path), edit)
            except Conflict:
                raise Entangled(path) from None
            if entry != committed.get(path):
                edits[path] = Edit(committed.get(path), entry)
    return edits


def _own_entry(repository: Repository, store: Store, path: str, committed: str | None, edit: Edit) -> str | None:
    old, new = map(store.get, edit)
    # git leaves alone the line ends of a file that is committed with CRLF; `hash-object` needs telling.
    raw = bool(committed and old and b"\r\n" in old.data and b"\r\n" in _blob(repository, committed))
    before = committed if edit.before == committed else _entry(repository, path, old, raw=raw)
    after = _entry(repository, path, new, raw=raw)
    if before and not committed and not after:
        raise Conflict
    return merged_entry(repository, before, committed, after)


def merged_entry(repository: Repository, base: str | None, ours: str | None, theirs: str | None) -> str | None:
    if base == ours or ours == theirs:
        return theirs
    if not (base and ours and theirs):
        raise Conflict
    data = merge_lines(*(_blob(repository, entry) for entry in (base, ours, theirs)))
    base_mode, our_mode, their_mode = (entry.partition(":")[0] for entry in (base, ours, theirs))
    return _entry(repository, "", File(data, our_mode if base_mode == their_mode else their_mode), raw=True)


def _entry(repository: Repository, path: str, file: File | None, *, raw: bool) -> str | None:
    if not file:
        return None
    filters = "--no-filters" if raw or file.mode == LINK else f"--path={path}"
    blob = repository.git.run("hash-object", "-w", "--stdin", filters, stdin=file.data)
    return f"{file.mode}:{blob.decode().strip()}"


def _blob(repository: Repository, entry: str) -> bytes:
    return repository.git.run("cat-file", "blob", entry.partition(":")[2])


def newly_imported(base: Tree, head: Tree, candidates: list[str]) -> list[str]:
    """Those of these Python files that the change imports and the base did not."""
    modules = {path: PurePosixPath(path.removesuffix(".py").removesuffix("/__init__")).parts for path in candidates}
    found = []
    for path in base.patch_to(head) if modules else ():
        if path.endswith(".py"):
            added = set(_imports(path, head.text(path))) - set(_imports(path, base.text(path)))
            found += [other for other, parts in modules.items() if any(_is_named(head, parts, name) for name in added)]
    return sorted(set(found))


def _is_named(tree: Tree, module: tuple[str, ...], name: tuple[str, ...]) -> bool:
    is_inside_a_package = "/".join([*module[: -len(name)], "__init__.py"]) in tree and len(module) > len(name)
    return module[-len(name) :] == name and not is_inside_a_package and name[0] not in sys.stdlib_module_names


def _imports(path: str, source: str) -> Iterator[tuple[str, ...]]:
    for node in ast.walk(units.parse_or_nothing(source)):
        if isinstance(node, ast.Import):
            yield from (tuple(alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = PurePosixPath(path).parts[: -node.level] if node.level else ()
            module = (*package, *node.module.split(".")) if node.module else package
            yield from filter(None, [module, *((*module, alias.name) for alias in node.names)])


def write_tree(repository: Repository, parent: str, edits: Patch) -> str:
    with tempfile.TemporaryDirectory() as folder:
        git = repository.git.having(GIT_INDEX_FILE=f"{folder}/index")
        git.run("read-tree", parent or "--empty")
        stage(git, {path: edit.after for path, edit in edits.items()})
        return git.run("write-tree").decode().strip()


def stage(git: Git, entries: Mapping[str, str | None]) -> None:
    git.run("update-index", "-z", "--index-info", stdin=index_info(git, entries))


def write_commit(repository: Repository, tree: str, parent: str, message: str) -> str:
    """Signed, if the user's settings ask for that."""
    options = ["-p", parent] if parent else []
    if repository.git.line("config", "--type=bool", "commit.gpgSign") == "true":
        options.append("--gpg-sign")
    git = repository.git.having(**identity(repository))
    return git.run("commit-tree", *options, tree, stdin=message.encode()).decode().strip()


def identity(repository: Repository) -> dict[str, str]:
    """Variables that stand in for a missing name and address."""
    missing: dict[str, str] = {}
    for role in ("AUTHOR", "COMMITTER"):
        try:
            repository.git.run("var", f"GIT_{role}_IDENT")
        except GitError:
            missing |= {f"GIT_{role}_{part}": value for part, value in _FALLBACK.items()}
    return missing
