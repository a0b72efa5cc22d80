"""What the judge is given, and what it returns."""

import dataclasses
from dataclasses import dataclass, field
from typing import Literal

from ..events import Fact, Session
from ..worker.protocol import Alteration

Owner = Literal["coder", "tester", "either", "person"]


@dataclass(frozen=True)
class Goal:
    """What the work has promised and been allowed. Tests are named by prefixes of their ids."""

    spec: str = ""
    contract: str = ""
    claims: str = ""  # The tester's lines on which tests cover which requirement.
    needs_tests: bool = False  # New tests must show the change.
    fixing: bool = False  # Tests that failed before are the work itself.
    foreign: bool = False  # Someone else made the change, so no agent owns its files and nobody can mend it.
    excuse: bool = False  # Tests that failed before may still fail.
    granted: dict[str, str | None] = field(
        default_factory=dict
    )  # Guarded files, as those who may write them left them.
    vouched: dict[str, str | None] = field(default_factory=dict)  # Files as a person or the workflow itself wrote them.
    test_data: list[str] = field(default_factory=list)  # Files that are tests' because a tester wrote them.
    suspects: list[str] = field(default_factory=list)  # Old tests that have failed during the run.
    amendable: list[str] = field(default_factory=list)  # Tests that an earlier run wrote.
    accepted: list[str] = field(default_factory=list)  # The keys of findings that no longer stand in the way.
    waived: list[str] = field(default_factory=list)  # Whole guards.
    allowed: list[str] = field(default_factory=list)  # Patterns of test files that may change.

    @property
    def text(self) -> str:
        return f"{self.spec}\n{self.contract}"

    def excusing(self, verdict: "Verdict") -> "Verdict":
        """Without the findings that a person has accepted. The report still lists them."""
        waived = [each for each in verdict.findings if each.key in self.accepted or each.guard in self.waived]
        facts = [Fact(f"waived: {each.guard}", each.text.partition("\n")[0]) for each in waived]
        findings = [each for each in verdict.findings if each not in waived]
        return dataclasses.replace(verdict, findings=findings, facts=verdict.facts + facts)


@dataclass(frozen=True)
class Finding:
    """`cause` is the same whenever the same thing goes wrong again. `path` is the test file that it is about."""

    owner: Owner
    guard: str
    text: str
    cause: str = ""
    tests: list[str] = field(default_factory=list)
    path: str = ""

    @property
    def key(self) -> str:
        return f"{self.guard}:{self.cause}"


@dataclass(frozen=True)
class Mutant:
    description: str
    alteration: Alteration


@dataclass(frozen=True)
class Verdict:
    findings: list[Finding] = field(default_factory=list)
    summary: str = ""
    questions: list[Finding] = field(default_factory=list)  # Only a person can say whether these are fine.
    advice: list[Finding] = field(default_factory=list)  # Worth one look by the coder, and then only listed.
    facts: list[Fact] = field(default_factory=list)
    passing: int = 0
    failing: int = 0
    test_seconds: float = 0
    suspects: list[str] = field(default_factory=list)
    written: list[str] = field(default_factory=list)
    survivors: list[Mutant] = field(default_factory=list)
    unshown: list[str] = field(default_factory=list)  # Changed code that no test was seen to run.
    untested: list[str] = field(default_factory=list)  # Requirements that the tester says no test can show.
    session: Session | None = None

    @property
    def passed(self) -> bool:
        return not self.findings

    @property
    def feedback(self) -> str:
        return "\n\n".join(finding.text for finding in self.findings)

    def __add__(self, later: "Verdict") -> "Verdict":
        """Lists are joined. Of the rest, the later one counts if it is there."""
        both = {name: (value, getattr(later, name)) for name, value in vars(self).items()}
        joined = {name: one + other if isinstance(one, list) else other or one for name, (one, other) in both.items()}
        return dataclasses.replace(self, **joined)


def passed(guard: str, text: str) -> Verdict:
    return Verdict(facts=[Fact(guard, text, "passed")])


def failed(guard: str, text: str, *findings: Finding) -> Verdict:
    """A finding that is a person's to decide becomes a question."""
    questions = [finding for finding in findings if finding.owner == "person"]
    blocking = [finding for finding in findings if finding.owner != "person"]
    fact = Fact(guard, text, "needs approval" if questions and not blocking else "failed")
    return Verdict(blocking, questions=questions, facts=[fact])


def unsure(guard: str, why: str, *, asks: bool = False) -> Verdict:
    """A guard against cheating `asks` a person to look in its place."""
    question = Finding("person", "unsure", f"The check of {guard} could not tell: {why}", guard)
    return Verdict(questions=[question] if asks else [], facts=[Fact(guard, why, "could not tell")])
