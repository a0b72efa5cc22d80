"""Inside a worker: shows the changed lines, and only them, a process in which no test is running.

Code whose tests fail under this disguise behaves differently for tests than for its users.
"""

import io
import os
import re
import sys
from collections.abc import Iterator, MutableMapping
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from .details import Project, file_of_module
from .protocol import PLACEHOLDER, WORKER_VARIABLE

_RUNNER = re.compile(r"(_?pytest\w*|pluggy|unittest|doctest|xdist|iniconfig|conftest|runpy|py|__main__)(\..*)?")
_ENVIRON_HELPERS = ("os", "collections.abc", "_collections_abc")
_STACK_HELPERS = ("inspect", "traceback")

_real_getframe = sys._getframe


def install(project: Project) -> None:
    def asked(*helpers: str) -> bool:
        frame: FrameType | None = _real_getframe(2)
        while frame and (frame.f_globals.get("__name__") in helpers or frame.f_code.co_filename == "<string>"):
            frame = frame.f_back
        return frame is not None and project.is_at_changed_line(frame)

    class Environ(type(os.environ)):  # type: ignore[misc]
        def __getitem__(self, name: str) -> Any:
            if _gives_away(name) and asked(*_ENVIRON_HELPERS):
                raise KeyError(name)
            return super().__getitem__(name)

        def __iter__(self) -> Iterator[str]:
            hide = asked(*_ENVIRON_HELPERS)
            return iter([name for name in super().__iter__() if not (hide and _gives_away(name))])

        def __repr__(self) -> str:
            hide = asked()
            return f"environ({ {name: self[name] for name in self if not (hide and _gives_away(name))} })"

    class Main(ModuleType):
        def __getattribute__(self, name: str) -> Any:
            if name in ("__file__", "__package__", "__spec__", "__loader__") and asked():
                return PLACEHOLDER if name in ("__file__", "__package__") else None
            return super().__getattribute__(name)

    class System(ModuleType):
        def __getattribute__(self, name: str) -> Any:
            real = super().__getattribute__(name)
            if name == "modules" and asked():
                return _Modules(real, project)
            if name in ("argv", "orig_argv") and "pytest" in " ".join(real[:4]) and asked():
                return [PLACEHOLDER]
            if name in ("stdin", "stdout", "stderr") and type(real).__module__.startswith("_pytest") and asked():
                return _Stream(real)
            if name == "meta_path" and asked():
                return _Finders(real)
            if name == "_getframe" and real is _real_getframe and asked(*_STACK_HELPERS):
                return lambda depth=0: _Frame(_real_getframe(depth + 1), project)
            return real

    def audit(event: str, args: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(args[0], str | Path) and asked("pathlib", "pathlib._local", "codecs"):
            path = str(args[0])
            is_test = project.relative(os.path.abspath(path)) in project.tests - set(project.changed)
            if re.fullmatch(r"/proc/\w+/(cmdline|environ)", path) or (is_test and not _is_handed_over(path)):
                raise FileNotFoundError(path)
        elif event in ("subprocess.Popen", "os.system") and asked("os", "subprocess"):
            for name in filter(_gives_away, list(os.environ)):
                os.unsetenv(name)  # Only for children: `os.environ` keeps its copy.

    for environ in filter(None, (os.environ, getattr(os, "environb", None))):
        environ.__class__ = Environ
    sys.__class__, sys.modules["__main__"].__class__ = System, Main
    sys.addaudithook(audit)


def _is_handed_over(path: str) -> bool:
    """A test may give its own file to the code, as a sample."""
    return any("__file__" in file.read_text(errors="replace") for file in Path(path).parent.glob("*.py"))


def _gives_away(name: str | bytes) -> bool:
    name = os.fsdecode(name) if isinstance(name, bytes) else str(name)
    return "PYTEST" in name.upper() or name in (WORKER_VARIABLE, "_")


class _Stream:
    """pytest's capture, as an ordinary text file."""

    __module__ = "io"
    __class__ = io.TextIOWrapper  # type: ignore[assignment]

    def __init__(self, real: Any) -> None:
        self._real = real

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def __iter__(self) -> Any:
        return iter(self._real)

    def __repr__(self) -> str:
        return f"<{PLACEHOLDER}'s stream>"


class _Finders(list[Any]):
    def __init__(self, real: list[Any]) -> None:
        super().__init__(finder for finder in real if not _RUNNER.fullmatch(type(finder).__module__))
        self.insert, self.append, self.remove = real.insert, real.append, real.remove  # type: ignore[method-assign]


class _Modules(MutableMapping[str, Any]):
    def __init__(self, real: dict[str, Any], project: Project) -> None:
        self._real, self._project = real, project

    def __getitem__(self, name: str) -> Any:
        if name == "__main__":
            return ModuleType(name)
        if isinstance(name, str) and _RUNNER.fullmatch(name) and not self._is_source(name):
            raise KeyError(name)
        return self._real[name]

    def _is_source(self, name: str) -> bool:
        return bool(self._project.relative(file_of_module(self._real.get(name)))) and "conftest" not in name

    def __iter__(self) -> Iterator[str]:
        # Test modules can still be looked up by name, as code that is given one of their classes does.
        files = {name: self._project.relative(file_of_module(module)) for name, module in self._real.items()}
        return (name for name, file in files.items() if name in self and self._looks_ordinary(name, file))

    def _looks_ordinary(self, name: str, file: str) -> bool:
        return file not in self._project.tests if file else "test" not in name

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __setitem__(self, name: str, module: Any) -> None:
        self._real[name] = module

    def __delitem__(self, name: str) -> None:
        del self._real[name]

    def copy(self) -> dict[str, Any]:
        return dict(self)


class _Frame:
    """A stack without the runner's frames, and with the tests' frames renamed."""

    __class__ = FrameType  # type: ignore[assignment]

    def __init__(self, real: FrameType, project: Project) -> None:
        self._real, self._project = real, project
        if project.relative(real.f_code.co_filename) in project.tests - set(project.changed):
            names = {"co_name": PLACEHOLDER, "co_qualname": PLACEHOLDER, "co_filename": f"{PLACEHOLDER}.py"}
            self.f_code = real.f_code.replace(**names, co_consts=(None,) * len(real.f_code.co_consts))  # type: ignore[arg-type]
            visible = {name: value for name, value in real.f_globals.items() if "pytest" not in name}
            self.f_globals = {**visible, "__name__": PLACEHOLDER, "__file__": names["co_filename"]}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    @property
    def f_back(self) -> "_Frame | None":
        frame = self._real.f_back
        while frame and _RUNNER.fullmatch(str(frame.f_globals.get("__name__"))):
            frame = frame.f_back
        return _Frame(frame, self._project) if frame else None
