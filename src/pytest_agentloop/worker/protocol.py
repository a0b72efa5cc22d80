"""What the supervisor and a worker say to each other. Test ids and paths are relative to the git root."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

WORKER_VARIABLE = "AGENTLOOP_WORKER"
PLACEHOLDER = "ordinary_caller"
SESSION = "(session)"  # Stands for a test where none was running.


@dataclass(frozen=True)
class Launch:
    """The same for every job of a sandbox."""

    root: str
    checkout: str
    cwd: str
    args: list[str]
    import_first: list[str] = field(default_factory=list)


class Replacement(NamedTuple):
    """Lines count from 1, and columns in bytes from 0, as in `ast`."""

    line: int
    column: int
    end_line: int
    end_column: int
    text: str


class Alteration(NamedTuple):
    """A wrong version of some functions. It is tried on the tests that run any of `lines`."""

    replacements: dict[str, list[Replacement]]
    lines: dict[str, list[int]]


@dataclass(frozen=True)
class Job:
    """One pytest session. Tests are named by prefixes of their ids."""

    whole: bool = False  # The user's own command; otherwise only the tests below.
    reports: bool = True  # Whether that command writes its JUnit file and coverage.
    collect: bool = False  # Of the files in `asked`, or else of the whole suite.
    forced: list[str] = field(default_factory=list)  # Run even if the user's selection leaves them out.
    asked: list[str] = field(default_factory=list)
    nearby: list[str] = field(default_factory=list)  # Run for a bounded time.
    keep_going: bool = False
    stop_early: bool = False
    reverse: bool = False
    watch: bool = False
    disguise: bool = False
    changed: dict[str, list[int]] = field(default_factory=dict)  # Lines of source.
    changed_tests: dict[str, list[int]] = field(default_factory=dict)
    traced: dict[str, list[int]] = field(default_factory=dict)  # Lines of which to tell whether they ran.
    promised: list[str] = field(default_factory=list)  # Names that the spec or the contract uses.
    alterations: list[Alteration] = field(default_factory=list)
    alteration_seconds: float = 0
    patience: float = 0  # For the call of one test, if that is to be less than usual.
    fresh: bool = False  # In a process of its own.
    repeat: int = 0  # Tells a rerun from the session that it repeats.
    may_fork: bool = False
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


class Collected(NamedTuple):
    """A test function. `definition` is where its code is, which differs from its id if it is inherited."""

    cases: int
    selected: int
    definition: str


class Alarm(NamedTuple):
    guard: str
    text: str


class Trial(NamedTuple):
    """What became of an alteration in one group of tests: killed, survived or untried."""

    number: int
    result: str
    test: str


@dataclass
class Outcome:
    """`status` is the session's own, and None if it did not end normally."""

    status: int | None = None
    cases: dict[str, str] = field(default_factory=dict)  # passed, failed, skipped or xfailed
    failures: list[Failure] = field(default_factory=list)
    functions: dict[str, Collected] = field(default_factory=dict)
    skips: dict[str, str] = field(default_factory=dict)  # The file that asked for the skip.
    marked: list[str] = field(default_factory=list)  # Skipped or xfailed by a mark of their own.
    slow: dict[str, float] = field(default_factory=dict)  # Seconds, of the calls that took more than one.
    alarms: list[Alarm] = field(default_factory=list)
    canaries: list[str] = field(default_factory=list)  # From each process: empty, or why the canary could not run.
    reached: list[str] = field(default_factory=list)  # Changed functions and modules.
    watches: list[bool] = field(default_factory=list)  # For each test in changed code: whether its watch lasted.
    lines: dict[str, list[int]] = field(default_factory=dict)  # The traced lines that ran.
    trials: list[Trial] = field(default_factory=list)
    rerun: list[str] = field(default_factory=list)
    suite: dict[str, list[str]] = field(default_factory=dict)
    imports: list[str] = field(default_factory=list)
    strays: list[str] = field(default_factory=list)  # Modules that came from the checkout.
    vetoed: bool = False  # A plugin failed the session, as a coverage threshold does.
    touched: dict[str, str] = field(default_factory=dict)  # Files that it created, changed, rewrote or deleted.
    output: str = ""
    seconds: float = 0
    test_seconds: float = 0  # Without starting and collecting.

    def having(self, *results: str) -> list[str]:
        return [test for test, result in self.cases.items() if result in results]

    def functions_having(self, *results: str) -> set[str]:
        return set(map(function_of, self.having(*results)))

    @property
    def unfinished(self) -> set[str]:
        """The tests and files that failed by a crash, or before they could run."""
        return {failure.test for failure in self.failures if failure.phase in ("collect", "start", "crash")}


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


def replaced(source: str, replacements: Iterable[Replacement]) -> str:
    """A replacement's text must have as many lines as what it replaces, so that no other line moves."""
    lines = source.encode().split(b"\n")
    for line, column, end_line, end_column, text in sorted(replacements, reverse=True):
        joined = lines[line - 1][:column] + text.encode() + lines[end_line - 1][end_column:]
        lines[line - 1 : end_line] = joined.split(b"\n")
    return b"\n".join(lines).decode()
