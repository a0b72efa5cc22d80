"""A real git repository, used through the installed `pytest` and `agentloop` programs."""

import contextlib
import io
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import psutil
import pytest

from pytest_agentloop.frontends import cli
from pytest_agentloop.models.sdk_process import SdkProcess

from . import shop
from .service import Service

PROGRAMS = Path(sys.executable).parent
DUMMY_KEY = "dummy-key-for-loopback-only"
# Delivery takes milliseconds, so a kill from outside rarely meets it. Each moment is just before the nth call of these.
DELIVERY_MOMENTS = {
    "before the index": ("Checkout", "_stage", 1),
    "after the index": ("files", "write", 1),
    "between two files": ("files", "write", 2),
    "before the branch": ("Checkout", "_move_branch", 1),
    "after the branch": ("Checkout", "_confirm", 1),
}
_WORKFLOW = "from pytest_agentloop.api import workflow\n\n@workflow\ndef commit(run):\n"
_KILLS_ITSELF = """
import itertools, os, signal, sys, pytest
from pytest_agentloop.project import deliver

owner, name, nth, number, *args = sys.argv[1:]
owner, calls = getattr(deliver, owner), itertools.count(1)
original = getattr(owner, name)

def fatal(*args, **options):
    if sys._getframe(1).f_code.co_name == "deliver" and next(calls) == int(nth):
        os.kill(os.getpid(), int(number))
    return original(*args, **options)

setattr(owner, name, fatal)
sys.exit(pytest.main(args))
"""


def _ask_here(process, backend, request, progress):
    from pytest_agentloop.models.sdk import Client

    client = process.client = vars(process).get("client") or Client(backend)
    return request and client.reply(request, progress)


def eventually(condition, seconds=120):
    give_up = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < give_up, "the condition never held"
        time.sleep(0.03)


@dataclass
class Ended:
    code: int
    output: str


class Checkout:
    def __init__(self, folder, root=None):
        self.folder, self.root, self.home = folder, root or folder / "work", folder / "home"
        for path in (self.root, self.home, folder / "scratch"):
            path.mkdir(parents=True, exist_ok=True)
        (self.home / ".gitconfig").write_text("[user]\nname = tests\nemail = tests@localhost\n[gc]\nauto = 0\n")
        self.env = {"HOME": str(self.home), "TMPDIR": str(folder / "scratch"), "LANG": "C.UTF-8", "COLUMNS": "140"}
        self.env |= {"PATH": os.pathsep.join([str(PROGRAMS), os.environ["PATH"]]), "ANTHROPIC_API_KEY": DUMMY_KEY}
        self.service, self.processes = Service(), []
        self.git("init", "--quiet", "--initial-branch=main")

    def with_shop(self):
        self.put(shop.FILES)
        self.settings("max_retries = 2")
        return self

    def with_our_plugin_only(self):
        """Loading the others takes a third of each session's time."""
        self.env |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_PLUGINS": "pytest_agentloop.plugin"}
        return self

    def with_installed_plugins(self):
        del self.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"], self.env["PYTEST_PLUGINS"]

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()
        self.service.close()

    def put(self, files):
        for name, content in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_bytes(content.encode() if isinstance(content, str) else content)

    def text(self, name):
        return (self.root / name).read_text()

    def save(self, files=()):
        self.put(dict(files))
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message=Before")

    def settings(self, ours="", pytest='pythonpath = ["."]'):
        self.save({"pyproject.toml": f"[tool.pytest.ini_options]\n{pytest}\n\n[tool.agentloop]\n{ours}\n"})

    def hook(self, name, script):
        self.put({f".git/hooks/{name}": f"#!/bin/sh\n{script}\n"})
        (self.root / ".git/hooks" / name).chmod(0o755)

    def git(self, *args):
        return subprocess.check_output(["git", *args], cwd=self.root, env=self.env, errors="replace").rstrip("\n")

    def head(self):
        return self.git("rev-list", "--max-count=1", "--ignore-missing", "HEAD")

    def snapshot(self):
        litter = {".git", "results", "__pycache__", ".pytest_cache"}
        paths = (path for path in self.root.rglob("*") if litter.isdisjoint(path.relative_to(self.root).parts))
        files = {path: (path.read_bytes(), path.stat().st_mode) for path in paths if path.is_file()}
        return self.head(), files, self.git("diff", "--cached")

    def script(self, replies, delay=0.0):
        self.service.close()
        self.service, self.before = Service(replies, delay), self.snapshot()

    def spawn(self, program, *args, cwd=".", **options):
        log = self.folder / f"log-{len(self.processes)}"
        env = {"ANTHROPIC_BASE_URL": self.service.url, **self.env}
        with log.open("wb") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            process = subprocess.Popen([PROGRAMS / program, *args], cwd=self.root / cwd, env=env, **streams | options)
        process.log = log
        self.processes.append(process)
        return process

    def spawn_doomed(self, moment, number, *args):
        """pytest, which gets this signal at one of the DELIVERY_MOMENTS."""
        return self.spawn("python", "-P", "-c", _KILLS_ITSELF, *map(str, DELIVERY_MOMENTS[moment]), str(number), *args)

    def wait(self, process, seconds=180):
        return self._checked(Ended(process.wait(seconds), process.log.read_text(errors="replace")))

    def _checked(self, ended):
        assert not self.service.mistakes
        assert "This is a bug" not in ended.output, ended.output
        return ended

    def run(self, *command, **options):
        return self.wait(self.spawn(*command, **options))

    def call(self, program, *args, cwd=".", stdin="", stdout=None):
        """Like `run`, but in this process, which saves importing the SDK each time."""
        main, output = {"pytest": pytest.main, "agentloop": cli.main}[program], io.StringIO()
        streams = {"stdin": io.StringIO(stdin), "stdout": stdout or output, "stderr": output}
        with (
            mock.patch.dict(os.environ, {"ANTHROPIC_BASE_URL": self.service.url, **self.env}, clear=True),
            mock.patch.object(tempfile, "tempdir", None),
            mock.patch.multiple(SdkProcess, start=lambda self: None, ask=_ask_here),
            mock.patch.multiple(sys, path=list(sys.path), meta_path=list(sys.meta_path), **streams),
            contextlib.chdir(self.root / cwd),
        ):
            code = main(list(map(str, args)))
        return self._checked(Ended(int(code), output.getvalue()))

    def implement(self, replies, *args, spec=shop.SPEC, **options):
        self.script(replies)
        return self.call("pytest", f"--agent-implement={spec}", *args, **options)

    def committing(self, files):
        """pytest's argument for a run that commits these files. With no agent and no new test, it is a quick one."""
        writes = "".join(f"    run.write({path!r}, {text!r})\n" for path, text in files.items())
        self.put({"../commit.py": f"{_WORKFLOW}{writes}    run.commit('Add cents')\n"})
        self.script({})
        return f"--agent-workflow={self.folder / 'commit.py'}"

    @property
    def results(self):
        return max((self.root / "results").glob("*/journal.jsonl")).parent

    @property
    def summary(self):
        return json.loads((self.results / "summary.json").read_text())

    def status(self):
        return json.loads(self.call("agentloop", "status", "--json").output)

    def committed(self):
        return set(filter(None, self.git("show", "--name-only", "-z", "--no-renames", "--format=").split("\0")))

    def running(self):
        """The command lines of the processes at work in this checkout."""
        found = (process.info for process in psutil.process_iter(["cwd", "cmdline"]))
        return [
            " ".join(info["cmdline"] or []) for info in found if Path(info["cwd"] or "/").is_relative_to(self.folder)
        ]

    def leftovers(self):
        """Sandboxes and snapshots that are still on disk."""
        return [*self.home.glob(".local/state/agentloop/*"), *self.root.glob(".git/agentloop/runs/*")]

    def is_green(self, ended, holds="from shop import cents; assert cents('7,001') == 700100"):
        """Exactly one new commit, and code that is right for a value that no agent saw."""
        assert ended.code == 0, ended.output
        assert self.git("rev-list", "HEAD", *[f"^{self.before[0]}"] * bool(self.before[0])) == self.summary["commit"]
        check = self.run("python", "-B", "-c", holds)
        assert check.code == 0, check.output
        return True

    def is_red(self, ended, code=1):
        """Failed, with the tree as it was."""
        assert ended.code == code, ended.output
        assert "Traceback (most recent call last):\n  File" not in ended.output or code == 1
        assert self.snapshot() == self.before
        return True
