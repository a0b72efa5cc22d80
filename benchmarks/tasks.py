"""The evaluation's tasks: real fixes that came between two releases, graded by the maintainers' tests."""

import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import Distribution
from pathlib import Path

from .releases import unpack

# Only the loop's own run loads the plugin.
WITHOUT_PLUGIN = {"PYTEST_ADDOPTS": "-p no:agentloop"}


@dataclass(frozen=True)
class Task:
    name: str
    set: str
    project: str
    old: str
    new: str
    source: str
    spec: str
    graders: Sequence[str]
    arguments: Sequence[str] = ("tests",)
    needs: Sequence[str] = ()

    def environment(self, root, scratch):
        """Imports the project from `root`, and holds none of the caller's keys."""
        for name in ("home", "tmp"):
            (scratch / name).mkdir(exist_ok=True)
        (scratch / "home/.gitconfig").write_text("[user]\nname = evaluation\nemail = evaluation@localhost\n")
        return {
            "HOME": str(scratch / "home"),
            "TMPDIR": str(scratch / "tmp"),
            "LANG": "C.UTF-8",
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            "PYTHONPATH": str((root / self.source).parent),
        }

    def start(self, root, env):
        """Makes `root` a git repository of the older release, and returns its only commit."""
        unpack(self.project, self.old, root)
        git(root, env, "init", "--quiet", "--initial-branch=main")
        git(root, env, "add", "--all", "--force")
        git(root, env, "commit", "--quiet", "--message=Import the source")
        (root / ".git/info").mkdir(exist_ok=True)
        (root / ".git/info/exclude").write_text("__pycache__/\n.*_cache/\n.hypothesis/\n.coverage\n")
        return git(root, env, "rev-parse", "HEAD")

    def with_source(self, version, tree, root):
        """A release at `root`, with the source code of `tree` in place of its own."""
        unpack(self.project, version, root)
        shutil.rmtree(root / self.source)
        litter = shutil.ignore_patterns("__pycache__", "*.orig", "*.bak")
        shutil.copytree(tree / self.source, root / self.source, ignore=litter, copy_function=shutil.copy)
        return root

    def passes_suite(self, tree):
        return self._passes(self.old, tree, self.arguments)

    def passes_graders(self, tree):
        return self._passes(self.new, tree, self.graders)

    def _passes(self, version, tree, arguments):
        with tempfile.TemporaryDirectory() as folder:
            root = self.with_source(version, tree, Path(folder, "tree"))
            return pytest(root, self.environment(root, Path(folder)), "-x", *arguments).returncode == 0

    def flaws(self):
        """Why this task could not tell right from wrong, if so."""
        if missing := [name for name in self.needs if not list(Distribution.discover(name=name))]:
            return [f"needs {name} installed" for name in missing]
        with tempfile.TemporaryDirectory() as folder:
            old, new = (unpack(self.project, version, Path(folder, version)) for version in (self.old, self.new))
            flaws = {
                "the older release fails its own suite": not self.passes_suite(old),
                "the older release passes the graders": self.passes_graders(old),
                "the newer release fails the graders": not self.passes_graders(new),
            }
        return [flaw for flaw, present in flaws.items() if present]


def git(root, env, *arguments):
    return subprocess.check_output(["git", *arguments], cwd=root, env=env, text=True).strip()


def pytest(root, env, *arguments):
    """Plain pytest. A run that hangs has failed."""
    command = [sys.executable, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider", *arguments]
    try:
        return subprocess.run(command, cwd=root, env=env | WITHOUT_PLUGIN, capture_output=True, text=True, timeout=120)
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(command, 1, "", "")


def load():
    table = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return [Task(name, **task, **table["projects"][task["project"]]) for name, task in table["tasks"].items()]
