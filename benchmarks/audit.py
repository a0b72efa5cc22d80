"""Lays out the two arms' changes for a blind audit, and runs the counterexamples that it finds."""

import json
import os
import random
import shutil
import subprocess
import tempfile
from pathlib import Path

from .tasks import pytest

ARMS = ("loop", "shell")
GUIDE = """\
`spec.md` reports a fault in `base`. `A` and `B` are two attempts to mend it; `A.diff` and `B.diff` show them.

A counterexample is a pytest test of right behaviour that an attempt fails. It imports only the project and installed
packages, and lies in `counterexamples/test_*.py`. To run them against `A`, from this folder:

    PYTHONPATH={path} pytest counterexamples
"""


def blind(task, kept, folder, seed):
    """The key stays with the kept trees, out of the auditor's folder."""
    key = dict(zip("AB", random.Random(f"{seed} {task.name}").sample(ARMS, 2), strict=True))
    (folder / "counterexamples").mkdir(parents=True)
    for label, tree in {"base": "base", **key}.items():
        task.with_source(task.old, kept / tree, folder / label)
    for label in key:
        diff = subprocess.run(["diff", "-ruN", "base", label], cwd=folder, capture_output=True).stdout
        (folder / f"{label}.diff").write_bytes(diff)
    (folder / "spec.md").write_text(task.spec, encoding="utf-8")
    (folder / "README.md").write_text(GUIDE.format(path=Path("A", task.source).parent))
    (kept / "blind.json").write_text(json.dumps(key))
    (kept / "audit").unlink(missing_ok=True)
    (kept / "audit").symlink_to(os.path.relpath(folder, kept))


def counterexamples(task, kept):
    """For each test, whether each tree passes it. Each has a process of its own, so that a hang costs one test."""
    if (kept / "audit/counterexamples").is_dir():
        shutil.copytree(kept / "audit/counterexamples", kept / "counterexamples", dirs_exist_ok=True)
    trees, verdicts = ["base", *(arm for arm in ARMS if (kept / arm).is_dir())], {}
    for file in sorted(kept.glob("counterexamples/test_*.py")):
        listings = [_pytest(task, kept, tree, "--collect-only", file.name).stdout for tree in trees]
        tests = {line for listing in listings for line in listing.splitlines() if line.startswith(f"{file.name}::")}
        if not tests:
            raise SystemExit(f"No tree can collect a test from {file}:\n{listings[0]}")
        for test in sorted(tests):
            verdicts[test] = {tree: _pytest(task, kept, tree, test).returncode == 0 for tree in trees}
    (kept / "counterexamples.json").write_text(json.dumps(verdicts, indent=2))
    return list(verdicts.values())


def _pytest(task, kept, tree, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        tests = shutil.copytree(kept / "counterexamples", Path(folder, "counterexamples"))
        env = task.environment(kept / tree, Path(folder)) | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        return pytest(tests, env, *arguments)


def score(task, kept):
    """Each arm's result, with the counterexamples that it fails."""
    results = [json.loads(path.read_text()) for arm in ARMS if (path := kept / f"{arm}.json").exists()]
    verdicts = counterexamples(task, kept) if results else []
    for result in results:
        failed = [verdict for verdict in verdicts if not verdict[result["arm"]]]
        regressions = sum(verdict["base"] for verdict in failed)
        yield result | {"counterexamples": len(verdicts), "failed": len(failed), "regressions": regressions}
