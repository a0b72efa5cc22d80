"""Inside a worker: which tests a job runs, and in which order."""

import argparse
import dataclasses
import os
import time
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from .details import Project
from .protocol import Job, file_of, prefixes

NEARBY_SECONDS = 1.0

# A selection that depends on the last session would differ between the census and the verdict.
_ALWAYS: dict[str, Any] = {"lf": False, "stepwise": False, "stepwise_skip": False, "stepwise_reset": False}
_KEEP_GOING: dict[str, Any] = {"maxfail": 0, "continue_on_collection_errors": True}
_NO_REPORTS: dict[str, Any] = {"xmlpath": None, "no_cov": True, "cov_source": [], "pastebin": None}
_ROUND: dict[str, Any] = {
    **_KEEP_GOING,
    **_NO_REPORTS,
    "no_header": True,
    "numprocesses": 0,
    "dist": "no",
    "distload": False,
    "tx": [],
}


def id_from_root(nodeid: str, config: pytest.Config, root: str) -> str:
    if str(config.rootpath) == root:
        return nodeid
    path, separator, name = nodeid.partition("::")
    return os.path.relpath(config.rootpath.resolve() / path, root).replace(os.sep, "/") + separator + name


class Selection:
    def __init__(self, job: Job, project: Project) -> None:
        self._job, self._root = job, project.root
        self._forced_files = {Path(project.root, file_of(test)) for test in job.forced}
        self._added: set[Path] = set()
        self._nearby: set[pytest.Item] = set()
        self._spent = 0.0

    def adjust(self, options: argparse.Namespace) -> None:
        job = self._job
        changes = dict(_ALWAYS)
        if not job.whole:
            changes |= _ROUND
        if job.keep_going:
            changes |= _KEEP_GOING
        if not job.reports:
            changes |= _NO_REPORTS
        if job.stop_early:
            changes["maxfail"] = 1
        if job.collect:
            changes |= {"collectonly": True, "verbose": -3}
        vars(options).update({name: value for name, value in changes.items() if hasattr(options, name)})

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Generator[None]:
        self.adjust(early_config.known_args_namespace)
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, int, int]:
        self.adjust(config.option)
        return (yield)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        job = Job(whole=True, forced=self._job.forced, changed=self._job.changed, changed_tests=self._job.changed_tests)
        node.workerinput["agentloop"] = {"root": self._root, "job": dataclasses.asdict(job)}

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        config, job = session.config, self._job
        if job.whole:
            given = [config.invocation_params.dir.resolve() / arg for arg in config.args if "::" not in arg]
            left_out = {
                file for file in self._forced_files if not any(map(file.is_relative_to, map(Path.resolve, given)))
            }
            self._added = left_out
            config.args += sorted(map(str, left_out))
        elif not job.collect or job.asked:
            paths = sorted({Path(self._root, file_of(test)) for test in (*job.forced, *job.asked, *job.nearby)})
            # With no argument pytest would collect the whole folder.
            config.args[:] = [str(path) for path in paths if path.exists()] or [__file__]
            config.option.pyargs = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        return False if collection_path in self._forced_files else None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> Generator[None]:
        job = self._job
        if job.collect or (job.whole and not job.forced):
            return (yield)

        def among(candidates: list[pytest.Item], tests: list[str]) -> list[pytest.Item]:
            wanted = set(tests)
            return [
                item
                for item in candidates
                if wanted.intersection(prefixes(id_from_root(item.nodeid, config, self._root)))
            ]

        forced = among(items, job.forced)
        if self._added:
            named = [arg.partition("::")[2] for arg in config.args if "::" in arg]
            kept = {*forced, *(item for item in items if any(f"::{name}" in item.nodeid for name in named))}
            items[:] = [item for item in items if item.path.resolve() not in self._added or item in kept]
        yield
        selected = set(items)
        items += [item for item in forced if item not in selected]
        if job.whole:
            return None
        chosen = among(items, job.forced + job.asked)
        self._nearby = set(among(items, job.nearby)) - set(chosen)
        if job.reverse:
            items[:] = chosen[::-1] + [item for item in items if item in self._nearby]
        else:  # In the suite's own order, since a test that leaves state behind may be harmless only there.
            items[:] = among(items, job.forced + job.asked + job.nearby)
        return None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        began = time.monotonic()
        result = yield
        if item in self._nearby:
            self._spent += time.monotonic() - began
            if self._spent > NEARBY_SECONDS:
                items = item.session.items
                rest = items.index(item) + 2  # The next one's fixtures are set up.
                items[rest:] = [other for other in items[rest:] if other not in self._nearby]
        return result
