"""Turns rules on who may read and write what into a command line that enforces them."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from . import system

Method = Literal["bubblewrap", "Landlock", "none"]
Level = Literal["hidden", "read", "write"]
# A path has the level of the nearest folder above it that has a rule, and can otherwise be read.
Rules = Mapping[Path, Level]

_BUBBLEWRAP = ("--ro-bind", "/", "/", "--dev-bind", "/dev", "/dev", "--unshare-pid", "--proc", "/proc")


def best_method() -> Method:
    # bubblewrap is often installed but forbidden, in containers above all, so it is tried.
    if system.LINUX and shutil.which("bwrap"):
        trial = subprocess.run([*_bubblewrap(), "true"], capture_output=True)
        if trial.returncode == 0:
            return "bubblewrap"
    return "Landlock" if system.has_landlock() else "none"


def wrap(method: Method, rules: Rules, argv: Sequence[str]) -> list[str]:
    """The program, and all that it starts, cannot outlive this process."""
    needed = _needed(rules)
    if method == "bubblewrap":
        mounts = [word for path, level in needed.items() for word in _mount(path, level)]
        return [*_keeper({}), *_bubblewrap(), *mounts, "--", *argv]
    landlock = {"/": "read", **{str(path): level for path, level in needed.items()}}
    return [*_keeper(landlock if method == "Landlock" else {}), *argv]


def _needed(rules: Rules) -> dict[Path, Level]:
    """Parents first. A mount point cannot be removed, as pytest does with its folders, so none is made needlessly."""
    existing = {path.resolve(): level for path, level in rules.items() if os.path.exists(path)}
    needed: dict[Path, Level] = {}
    for path, level in sorted(existing.items()):
        if level != next((needed[above] for above in path.parents if above in needed), "read"):
            needed[path] = level
    return needed


def _mount(path: Path, level: Level) -> list[str]:
    if level != "hidden":
        return ["--bind" if level == "write" else "--ro-bind", str(path), str(path)]
    return ["--tmpfs", str(path)] if path.is_dir() else ["--ro-bind", os.devnull, str(path)]


def _bubblewrap() -> list[str]:
    keeps = [word for name in system.ROOT_KEEPS for word in ("--cap-add", f"CAP_{name}")] if system.is_root() else []
    return [shutil.which("bwrap") or "bwrap", *_BUBBLEWRAP, "--cap-drop", "ALL", *keeps]


def _keeper(landlock: Mapping[str, str]) -> list[str]:
    path = [*filter(os.path.isabs, sys.path), str(Path(__file__).parents[2])]
    orders = {"path": path, "supervisor": os.getpid(), "landlock": landlock}
    return [sys.executable, "-I", "-S", str(Path(__file__).with_name("keeper.py")), json.dumps(orders)]
