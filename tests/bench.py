"""The judge and the parts below it, in this process, on a real repository with real pytest workers."""

import contextlib
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from pytest_agentloop.config import Settings
from pytest_agentloop.judge.findings import Goal
from pytest_agentloop.judge.pipeline import STAGES, Judge
from pytest_agentloop.kernel.journal import Journal
from pytest_agentloop.kernel.steps import Steps
from pytest_agentloop.project import snapshot
from pytest_agentloop.project.files import File
from pytest_agentloop.project.repository import Repository
from pytest_agentloop.project.store import Store
from pytest_agentloop.redaction import Secrets
from pytest_agentloop.sandbox import confine, installed
from pytest_agentloop.sandbox.pool import Sandboxes
from pytest_agentloop.sandbox.setup import Command, Setup

SPEC = "Add cents(price) to shop: '$1,200.50' gives 120050."
MODULE, OLD_FILE, NEW_FILE = "shop.py", "tests/test_label.py", "tests/test_cents.py"
START = 'from decimal import Decimal\n\n\ndef label(name):\n    return name.title() + ":"\n'
OLD_TEST = 'from shop import label\n\n\ndef test_label():\n    assert label("tea") == "Tea:"\n'
GOOD = 'return int(Decimal(price.lstrip("$").replace(",", "")) * 100)'
BAD = 'return int(Decimal(price.lstrip("$").split(",")[-1]) * 100)'
NEW_TEST = """\
from shop import cents


def test_plain():
    assert cents("$3.25") == 325


def test_thousands():
    assert cents("$1,200.50") == 120050
"""
PYPROJECT = '[tool.pytest.ini_options]\npythonpath = ["."]\n'
SHOP = {
    MODULE: START,
    OLD_FILE: OLD_TEST,
    "pyproject.toml": PYPROJECT,
    ".gitignore": "__pycache__/\n.pytest_cache/\n*.xml\n",
}


def cents(*body):
    return "\n\ndef cents(price):\n" + "".join(f"    {line}\n" for line in body)


def shop_with(*body):
    return START + cents(*body)


def code(text):
    return textwrap.dedent(text).lstrip("\n")


class Project:
    """A repository with one commit. Its other versions exist only as trees."""

    def __init__(self, folder, files):
        self.root = folder / "work"
        for path, text in files.items():
            (self.root / path).parent.mkdir(parents=True, exist_ok=True)
            (self.root / path).write_text(text)
        for command in ("init --quiet", "add --all", "commit --quiet --message=Start"):
            subprocess.run(["git", *command.split()], cwd=self.root, check=True)
        self.repository = Repository.around(self.root)
        self.store = Store(self.repository, self.repository.private / "store")
        self.start = snapshot.take(self.repository, self.store).tree

    def tree(self, files, on=None):
        """A value of None removes the file."""
        entries = {path: self.store.put(_file(content)) for path, content in files.items()}
        return (on or self.start).having(entries)


def _file(content):
    if isinstance(content, str):
        return File(content.encode())
    return File(content) if isinstance(content, bytes) else content


class Bench:
    def __init__(self, project, sandboxes):
        self.project, self.sandboxes = project, sandboxes
        # The time for mutants follows the model's, and the most keeps a busy machine from cutting them short.
        self.judge = Judge(sandboxes, model_seconds=lambda: 1000)

    def loop(self, change, before=None, stages=STAGES, **goal):
        """As `implement` asks: a tester wrote whatever is under tests/, and new tests must show the change."""
        base, head = self._trees(before, change)
        granted = {path: head.entries.get(path) for path in change if path.startswith("tests/")}
        usual = {"spec": SPEC, "needs_tests": True, "granted": granted}
        return self.judge.judge(base, head, Goal(**usual | goal), stages)

    def verify(self, change, before=None, stages=STAGES, **goal):
        """As `verify` asks, of a change by someone else."""
        return self.judge.judge(*self._trees(before, change), Goal(foreign=True, **goal), stages)

    def _trees(self, before, change):
        base = self.project.tree(before or {})
        return base, self.project.tree(change, on=base)


@contextlib.contextmanager
def open_project(folder, files=SHOP):
    """With a home folder of its own, so that nothing is read from the user's or left in it."""
    home = folder / "home"
    home.mkdir()
    (home / ".gitconfig").write_text("[user]\nname = tests\nemail = tests@localhost\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        for name in [name for name in os.environ if name.startswith(("XDG_", "GIT_"))]:
            patch.delenv(name)
        project = Project(folder, files)
        with contextlib.closing(project.store):
            yield project


@contextlib.contextmanager
def open_bench(folder, files=SHOP, **settings):
    with open_project(folder, files) as project, contextlib.closing(Journal(folder / "journal")) as journal:
        setup = _setup(project, folder, Settings(**settings))
        with contextlib.closing(Sandboxes(setup, Steps(journal))) as sandboxes:
            yield Bench(project, sandboxes)


def _setup(project, folder, settings):
    root, results = project.repository.root, folder / "results" / "bench"
    results.mkdir(parents=True)
    env = {
        "HOME": os.environ["HOME"],
        "LANG": "C.UTF-8",
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",  # Other plugins would take most of each session's time.
    }
    return Setup(
        repository=project.repository,
        home=root,
        results=results,
        settings=settings,
        secrets=Secrets({}),
        method=confine.best_method(),
        command=Command(root, args=[], import_first=[], outputs=[]),
        env=env,
        outside=[],
        keys=[],
        shadowed=installed.find(project.repository, root),
    )


def guards(findings):
    return sorted({finding.guard for finding in findings})


def fact(verdict, label):
    (found,) = (each for each in verdict.facts if each.label == label)
    return found


def exit_code(verdict):
    """What `verify` makes of a verdict."""
    if verdict.findings:
        return 1
    return 2 if verdict.questions else 0
