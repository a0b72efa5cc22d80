"""What the supervisor and a worker say to each other. Test ids and paths are relative to the git root."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

WORKER_VARIABLE = "AGENTLOOP_WORKER"
PLACEHOLDER = "ordinary_caller"


@dataclass(frozen=True)
class Launch:
    """The same for every job of a run."""

    root: str
    args: list[str]
    import_first: list[str] = field(default_factory=list)
    built_modules: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Job:
    """One pytest session. Tests are named by prefixes of their ids."""

    whole: bool = False  # The user's own command; otherwise only the tests below.
    reports: bool = True  # Whether that command writes its JUnit file and coverage.
    collect: bool = False
    forced: list[str] = field(default_factory=list)  # Run even if the user's selection leaves them out.
    asked: list[str] = field(default_factory=list)
    nearby: list[str] = field(default_factory=list)  # Run last, for a bounded time.
    keep_going: bool = False
    stop_early: bool = False
    reverse: bool = False
    watch: bool = False
    disguise: bool = False
    changed: dict[str, list[int]] = field(default_factory=dict)
    promised: list[str] = field(default_factory=list)  # Names that the spec or the contract uses.
    overlay: dict[str, str] = field(default_factory=dict)
    coverage: dict[str, Any] | None = None
    log: str = ""


@dataclass(frozen=True)
class Frame:
    path: str
    line: int
    function: str
    source: str = ""


@dataclass(frozen=True)
class Failure:
    test: str
    phase: str
    kind: str
    message: str
    frames: list[Frame] = field(default_factory=list)
    values: str = ""
    output: str = ""
    missing: str = ""  # The module that could not be found.


@dataclass
class Outcome:
    """`status` is the session's own, and None if it did not end normally."""

    status: int | None = None
    cases: dict[str, str] = field(default_factory=dict)  # collected, passed, failed, skipped or xfailed
    failures: list[Failure] = field(default_factory=list)
    skips: dict[str, str] = field(default_factory=dict)  # The file that asked for the skip.
    alarms: list[tuple[str, str]] = field(default_factory=list)
    reached: list[str] = field(default_factory=list)
    rerun: list[str] = field(default_factory=list)
    suite: dict[str, list[str]] = field(default_factory=dict)
    imports: list[str] = field(default_factory=list)
    vetoed: bool = False  # A plugin failed the session, as a coverage threshold does.
    output: str = ""
    seconds: float = 0

    def having(self, *results: str) -> list[str]:
        return [test for test, result in self.cases.items() if result in results]


def function_of(test: str) -> str:
    """An id without its parameters, which can be random."""
    path, separator, name = test.partition("::")
    return path + separator + name.partition("[")[0]


def file_of(test: str) -> str:
    return test.partition("::")[0]


def prefixes(test: str) -> list[str]:
    parts = function_of(test).split("::")
    return ["::".join(parts[: size + 1]) for size in range(len(parts))]


def under(tests: Iterable[str], chosen: Iterable[str]) -> list[str]:
    wanted = set(chosen)
    return [test for test in tests if not wanted.isdisjoint(prefixes(test))] if wanted else []
