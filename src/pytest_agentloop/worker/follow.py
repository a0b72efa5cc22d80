"""Runs a spec's examples or some tests, and prints which of the project's functions they call.

It reads `{"root", "examples", "modules", "tests"}` from stdin. The last line that it prints is the answer.
"""

import ast
import contextlib
import importlib
import json
import os
import sys
from collections.abc import Generator, Iterator
from types import FrameType
from typing import Any

from .details import Project

_MOST_EVENTS = 500_000


class Follower:
    def __init__(self, root: str) -> None:
        self._project, self._events = Project(root), 0
        self.called: dict[tuple[str, int], None] = {}

    def _profile(self, frame: FrameType, event: str, argument: object) -> None:
        self._events += 1
        if self._events > _MOST_EVENTS:
            sys.setprofile(None)
        code = frame.f_code
        if event == "call" and not code.co_name.startswith("<") and (path := self._project.relative(code.co_filename)):
            self.called[path, code.co_firstlineno] = None

    @contextlib.contextmanager
    def following(self) -> Iterator[None]:
        self._events = 0
        sys.setprofile(self._profile)
        try:
            yield
        finally:
            sys.setprofile(None)

    def examples(self, examples: list[str], modules: list[str]) -> None:
        """An example seldom has its imports, and is meant to go wrong."""
        names: dict[str, Any] = {"__name__": "example"}
        for module in modules:
            with contextlib.suppress(BaseException):
                loaded = importlib.import_module(module)
                names = {**vars(loaded), module.rpartition(".")[2]: loaded, **names}
                names[module.partition(".")[0]] = sys.modules[module.partition(".")[0]]
        for statement in (statement for example in examples for statement in ast.parse(example).body):
            is_import = isinstance(statement, ast.Import | ast.ImportFrom)
            code = compile(ast.Module([statement], []), "<example>", "exec")
            with contextlib.suppress(BaseException), contextlib.nullcontext() if is_import else self.following():
                exec(code, names)

    def tests(self, tests: list[str]) -> None:
        import pytest

        following = self.following

        class Plugin:
            @pytest.hookimpl(wrapper=True, trylast=True)
            def pytest_runtest_call(self) -> Generator[None, object, object]:
                with following():
                    return (yield)

            @pytest.hookimpl(wrapper=True, tryfirst=True)
            def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, int, int]:
                if hasattr(config.option, "numprocesses"):
                    config.option.numprocesses = 0
                return (yield)

        pytest.main(tests, [Plugin()])


def main() -> None:
    orders = json.load(sys.stdin)
    follower = Follower(orders["root"])
    sys.path += [os.getcwd(), os.path.abspath("src")]
    if orders["tests"]:
        follower.tests(orders["tests"])
    else:
        follower.examples(orders["examples"], orders["modules"])
    os.write(1, f"\n{json.dumps(list(follower.called))}\n".encode())
    os._exit(0)


if __name__ == "__main__":
    main()
