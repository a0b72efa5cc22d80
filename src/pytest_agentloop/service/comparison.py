"""Finds the commit that someone else's change is judged against, and the settings that it had."""

import os
from pathlib import Path
from typing import Any

from .. import folders
from ..errors import UsageError
from ..project import snapshot
from ..project.repository import Repository
from ..project.snapshot import Snapshot
from ..project.store import Tree

MOST_FILES = 5000


def default_base(repository: Repository) -> str:
    """The base of the pull request in CI, and otherwise the default branch."""
    if target := os.getenv("GITHUB_BASE_REF"):
        is_merge = os.getenv("GITHUB_REF", "").endswith("/merge") and repository.head() == os.getenv("GITHUB_SHA")
        return "HEAD^1" if is_merge and repository.resolve("HEAD^2") else f"origin/{target}"
    if target := os.getenv("CI_MERGE_REQUEST_TARGET_BRANCH_SHA") or os.getenv("CI_MERGE_REQUEST_DIFF_BASE_SHA"):
        return target
    configured = repository.git.line("config", "init.defaultBranch")
    for name in ("origin/HEAD", "main", "master", "origin/main", "origin/master", configured):
        if name and repository.resolve(name):
            return name
    raise UsageError("There is no default branch to compare with. Name the base, as in: agentloop verify develop")


def merge_base(repository: Repository, base: str) -> str:
    is_shallow = repository.git.line("rev-parse", "--is-shallow-repository") == "true"
    deepen = (
        " This clone is shallow: run `git fetch --unshallow`, or check out with `fetch-depth: 0`." if is_shallow else ""
    )
    if not (tip := repository.resolve(base)):
        remote, slash, branch = base.partition("/")
        fetch = f"git fetch {remote} {branch}" if slash else f"git fetch origin {base}:{base}"
        raise UsageError(f"This checkout has no {base} to compare with. Check the name, or run `{fetch}`.{deepen}")
    if not (found := repository.head() and repository.git.line("merge-base", tip, "HEAD")):
        raise UsageError(f"{base} and HEAD have no commit in common here.{deepen}")
    return found


def settings_table(repository: Repository, home: Path, commit: str) -> dict[str, Any]:
    """A change does not choose the settings that it is judged by."""
    paths = [(folder / "pyproject.toml").relative_to(repository.root).as_posix() for folder in folders.upwards(home)]
    committed = repository.committed(paths, commit)
    if not (path := next((path for path in paths if path in committed), None)):
        return {}
    return folders.table_in(repository.git.run("cat-file", "blob", f"{commit}:{path}"), f"{path} in {commit[:10]}")


def base_tree(repository: Repository, now: Snapshot, commit: str) -> Tree:
    if (changed := len(snapshot.differing(repository, now, commit))) > MOST_FILES:
        raise UsageError(
            f"{changed:,} files differ from the base, and the limit is {MOST_FILES:,}. "
            "Check that the base is the right one, and that generated files are ignored."
        )
    return snapshot.as_checked_out(repository, now, commit)
