"""What a journal holds. Reports read these fields, and never a step's name or result."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

# What a step means for the resume of a failed run: all that it observed after its last write is observed again.
Effect = Literal["observes", "writes"] | None
Status = Literal["running", "waiting", "paused", "interrupted", "passed", "failed", "cancelled"]


class Edit(NamedTuple):
    """One file before and after, as references into the run's store. None means that there is no such file."""

    before: str | None
    after: str | None


Patch = dict[str, Edit]


@dataclass(frozen=True)
class Usage:
    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write


@dataclass(frozen=True)
class Spent:
    agent: str
    usage: Usage
    usd: float | None


@dataclass(frozen=True)
class Fact:
    """A line of evidence. It replaces an earlier one with its label, and holds only for `tree` if it names one."""

    label: str
    text: str
    state: Literal["passed", "failed", "could not tell", "needs approval", "approved", ""] = ""
    headings: list[str] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)
    tree: str = ""


@dataclass(frozen=True)
class Handoff:
    name: str
    text: str


@dataclass(frozen=True)
class Gate:
    """With `recheck`, the person may remove the cause themselves, so a resume looks at it again."""

    key: str
    question: str
    detail: str
    recheck: bool = False


@dataclass(frozen=True)
class FailedTest:
    test: str
    path: str
    line: int
    message: str


@dataclass(frozen=True)
class Session:
    """One run of the user's own pytest command."""

    status: int | None
    output: str
    results: dict[str, str]
    failures: list[FailedTest]
    seconds: float
    tree: str = ""


@dataclass(frozen=True)
class Origin:
    """A snapshot of the working tree, and where git stood. The last two are empty if there is none."""

    tree: str = ""
    commit: str = ""
    branch: str = ""


@dataclass(frozen=True, kw_only=True)
class Shown:
    """What an event tells people."""

    line: str = ""
    text: str = ""  # Shown in full under the line.
    calls: list[str] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)  # Files that an agent was not allowed to write, and why.
    spent: Spent | None = None
    facts: list[Fact] = field(default_factory=list)
    handoff: Handoff | None = None
    attempt: int = 0
    requests_to_green: int = 0
    next: str = ""


@dataclass(frozen=True, kw_only=True)
class Event(Shown):
    time: float = 0


@dataclass(frozen=True, kw_only=True)
class Opened(Event):
    """A process took the run on."""

    run_id: str
    header: list[str]
    options: dict[str, Any]
    settings: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Started(Opened):
    format: int
    home: str  # Relative to the run's folder.
    request: dict[str, Any]
    origin: Origin = field(default_factory=Origin)
    base: str = ""  # The tree that the working tree is compared with, if the run judges a change that it did not make.
    carried: dict[str, list[Any]] = field(default_factory=dict)  # Results from a journal of an earlier format.


@dataclass(frozen=True, kw_only=True)
class Resumed(Opened):
    retest: bool = False


@dataclass(frozen=True, kw_only=True)
class Edited(Event):
    """A person changed the run's files while it was stopped."""

    patch: Patch


@dataclass(frozen=True, kw_only=True)
class Told(Event):
    """A person added to the spec."""

    addition: str


@dataclass(frozen=True, kw_only=True)
class Step(Event):
    key: str
    name: str
    result: Any
    effect: Effect = None
    seconds: float = 0


@dataclass(frozen=True, kw_only=True)
class Notice(Event):
    took: str = ""  # The name of a carried result that has now been used.


@dataclass(frozen=True, kw_only=True)
class Delivering(Event):
    """All that is about to be written, so that it can be undone. Index entries are a mode and a blob."""

    head: str
    files: Patch = field(default_factory=dict)
    index: Patch = field(default_factory=dict)
    flags: dict[str, str] = field(default_factory=dict)
    commit: str = ""
    parent: str = ""
    branch: str = ""
    note: str = ""
    unfinished: bool = False  # The attempt of a failed run, which a resume takes out again.


@dataclass(frozen=True, kw_only=True)
class Delivered(Event):
    head: str
    commit: str = ""
    branch: str = ""
    note: str = ""


@dataclass(frozen=True, kw_only=True)
class Undone(Event):
    """The last delivery was taken back."""


@dataclass(frozen=True, kw_only=True)
class Ended(Event):
    status: Status
    code: int
    reason: str
    gate: Gate | None = None
    files: list[str] = field(default_factory=list)
    patch: str = ""
    session: Session | None = None
    origin: Origin = field(default_factory=Origin)  # Its tree is what the undelivered change rests on.
    head: str = ""
    drafted: str = ""  # The head, with the drafts that agents had finished and the workflow had not yet applied.
    written: list[str] = field(default_factory=list)  # Tests that a follow-up may amend.
    test_files: list[str] = field(default_factory=list)
    folder: str = ""


@dataclass(frozen=True, kw_only=True)
class Doing(Event):
    """A sign of life, which is not recorded. `what` is empty when the thread is done."""

    thread: int
    what: str


RECORDED = (Started, Resumed, Edited, Told, Step, Notice, Delivering, Delivered, Undone, Ended)
