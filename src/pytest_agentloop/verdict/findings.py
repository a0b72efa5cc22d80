"""What a stage of the judgement is given, and what it returns."""

from dataclasses import dataclass, field
from typing import Any, Literal

Owner = Literal["coder", "tester", "either"]

# Guards against source that games the tests. Only a person can waive one.
GAMING = ("equality", "tampering", "test-awareness", "inline-tests")


@dataclass(frozen=True)
class Goal:
    """What the work so far has promised and been allowed. Tests are named by prefixes of their ids."""

    text: str = ""
    suspects: list[str] = field(default_factory=list)  # Old tests that have failed during the run.
    retired: list[str] = field(default_factory=list)  # Old tests whose change was approved.
    waived: list[str] = field(default_factory=list)
    fixing: bool = False  # Tests that failed before the run are the work itself.


@dataclass(frozen=True)
class Finding:
    """`cause` is the same whenever the same thing goes wrong again."""

    owner: Owner
    guard: str
    text: str
    cause: str = ""
    tests: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Case:
    """A failed test, as reports show it."""

    test: str
    path: str
    line: int
    message: str


@dataclass(frozen=True)
class Session:
    """One run of the user's own command."""

    status: int | None
    output: str
    results: dict[str, str]
    failures: list[Case]
    seconds: float
    change: str = ""


@dataclass(frozen=True)
class Verdict:
    findings: list[Finding] = field(default_factory=list)
    summary: str = ""
    passing: int = 0
    failing: int = 0
    suspects: list[str] = field(default_factory=list)
    evidence: dict[str, Any] = field(default_factory=dict)
    session: Session | None = None
    fingerprint: str = ""

    @property
    def passed(self) -> bool:
        return not self.findings

    @property
    def feedback(self) -> str:
        return "\n\n".join(finding.text for finding in self.findings)
