"""The steps of a run that judge its change, and commit it."""

import dataclasses
from collections.abc import Callable

from ..errors import Failed
from ..text import count, cut, listed, printable
from ..verdict import commands, committing, judge, survey
from ..verdict.findings import GAMING, Verdict
from ..verdict.proof import Proof
from ..workspace.files import Patch
from .engine import Engine
from .steps import Basics

_COMMIT_TRIES = 4


class Judging(Basics):
    def __init__(self, engine: Engine) -> None:
        super().__init__(engine)
        self._judge: judge.Judge | None = None
        self.best: tuple[list[int], Patch] | None = None

    def aim(self, text: str, *, fixing: bool = False) -> None:
        """Says what the work is about: first the spec, then any contract.

        Agents are shown the code that it names, and guards accept what it promises. With `fixing`, tests that
        failed before the run are the work itself.
        """
        if not self._goal.text:
            self._engine.brief.subject = self._lab.policy.spec = text
        goal = dataclasses.replace(self._goal, text=f"{self._goal.text}\n{text}", fixing=fixing or self._goal.fixing)
        self._steps.memory["goal"] = goal

    def survey(self) -> None:
        """Collects the untouched tree. Every step that needs this does it; call it to have it done early."""
        self._surveyed()

    def red_check(self) -> Verdict:
        """The new tests against the untouched source. It passes if they fail."""
        return self._stage("red check", self._surveyed().red_check)

    def round(self) -> Verdict:
        """The new tests, earlier failures and the tests nearest to the change, in a warm worker."""
        return self._prepare() or self._stage("round", self._surveyed().round)

    def checks(self) -> Verdict:
        """The project's `checks` commands."""
        return self._prepare() or (
            self._stage("checks", lambda _: commands.check(self._lab)) if self.settings.checks else Verdict()
        )

    def proof(self) -> Verdict:
        """The guards on tests that pass: order, gaming, emptied code and mutants."""
        self._surveyed()
        return self._stage("proof", lambda goal: Proof(self._lab, goal).verdict())

    def tests(self, *only: str) -> Verdict:
        """The user's own pytest command in a fresh process or, with paths or test ids, only those tests."""
        if only:
            surveyed = self._surveyed()
            return self._prepare() or self._stage("tests", lambda goal: surveyed.round(goal, list(only)), only)
        if not self._tree.wanted and not self._engine.options.get("allow-existing-failures"):
            return self._stage("final run", lambda _: judge.plain(self._lab))
        return self._prepare() or self._stage("final run", self._surveyed().final)

    def waive(self, verdict: Verdict, reason: str) -> None:
        """Asks a person to accept code that was rejected for gaming the tests."""
        findings = [finding for finding in verdict.findings if finding.guard in GAMING]
        detail = "\n\n".join([f"The coder says: {reason}", *(finding.text for finding in findings), self.diff()])
        self.gate("Accept code that the guards rejected, because the spec asks for it?", detail)
        self._extend_goal(waived=[finding.guard for finding in findings])

    def attempt(self, number: int, verdict: Verdict) -> None:
        """Ranks the change as it stands. A run that fails keeps and shows its best attempt."""
        honest = not any(finding.guard in (*GAMING, "files") for finding in verdict.findings)
        score = [int(honest), verdict.passing, -verdict.failing]
        self._steps.step("attempt", [number, score], lambda: {"number": number, "feedback": verdict.feedback}, object)
        if not self.best or score >= self.best[0]:
            self.best = (score, dict(self._tree.wanted))

    def commit(self, message: str) -> str | None:
        """Commits the run's own change, once every stage has passed on exactly these files. Raises Failed if not."""
        message = printable(self._secrets.hide(message))
        if not self._tree.wanted:
            return None
        for _ in range(_COMMIT_TRIES):
            if not (fingerprint := self._judge_what_is_unjudged()):
                continue
            done = self._steps.step(
                "commit",
                message,
                lambda: committing.commit(self._lab, self._engine.committer, message, fingerprint),
                committing.Committed,
                describe=lambda done: f"commit: {done.note or (done.commit or '')[:10]}",
                effect="observes",
            )
            if done.landed:
                self._tree.expect(done.landed)
            if done.refusal:
                self.best = ([1], dict(self._tree.wanted))
                raise Failed(f"The tests pass, but git refused the commit.\n{cut(done.refusal, 3000)}")
            if not done.stale:
                self._steps.step("committed", None, lambda: None, object, effect="writes")
                if done.commit:
                    self._tree.forget()
                    self.best = None
                return done.commit
        raise Failed(
            "The files change each time that they are tested or committed, so no commit can be what was tested."
        )

    def conclude(self) -> None:
        """Called when the workflow returns: a change that it has seen fail is not a success."""
        change, verdict = self._steps.memory.get("red") or ("", None)
        if verdict and self._tree.wanted and change == self._tree.digest():
            self.best = ([1], dict(self._tree.wanted))
            raise Failed(f"The workflow ended with a change that fails the tests.\n{verdict.feedback}")

    def _judge_what_is_unjudged(self) -> str:
        """Returns the fingerprint on which all stages agree, if they do."""
        stages: dict[str, Callable[[], Verdict]] = {"round": self.round, "proof": self.proof, "final run": self.tests}
        stages = {"checks": self.checks, **stages} if self.settings.checks else stages
        now = self._steps.step("fingerprint", None, self._lab.shield.fingerprint, str, effect="observes")
        for name, stage in stages.items():
            if self._steps.memory.get(f"passed:{name}") != now and not (verdict := stage()).passed:
                raise Failed(f"Nothing was committed, since the change does not pass the {name}.\n{verdict.feedback}")
        return now if all(self._steps.memory[f"passed:{name}"] == now for name in stages) else ""

    def _surveyed(self) -> judge.Judge:
        if not self._judge:
            excuse = bool(self._engine.options.get("allow-existing-failures"))
            found = self._steps.once(
                "survey",
                lambda: survey.take(self._lab, excuse=excuse),
                survey.Survey,
                lambda found: f"collected {count(sum(found.cases.values()), 'test')}",
            )
            with self._tree.lock:  # Branches may get here together.
                if not self._judge:
                    self._lab.policy.learn(found.suite)
                    self._lab.workers.preload(found.imports)
                    self._judge = judge.Judge(self._lab, found, excuse=excuse)
        return self._judge

    def _prepare(self) -> Verdict | None:
        """Runs `prepare` if the change is new to it. Returns a verdict only if that fails."""
        if (
            not self.settings.prepare
            or not self._tree.wanted
            or self._steps.memory.get("prepared") == self._tree.digest()
        ):
            return None
        self._surveyed()
        done = self._steps.step(
            "prepare",
            None,
            lambda: commands.prepare(self._lab, self._steps.memory.get("generated", {})),
            commands.Prepared,
            describe=lambda done: (
                f"prepare: {'failed' if done.findings else listed(done.landed.changes) or 'no change'}"
            ),
            effect="observes",
        )
        self._tree.expect(done.landed)
        self._steps.memory["generated"] = done.generated
        self._steps.memory["prepared"] = None if done.findings else self._tree.digest()
        return Verdict(done.findings) if done.findings else None

    def _stage(self, name: str, action: Callable[..., Verdict], inputs: object = None) -> Verdict:
        def judged() -> Verdict:
            with self._tree.lock:
                self._lab.moved.clear()
                verdict = action(self._goal)
                # If the code changed under the tests, their verdict is on no version of it.
                fingerprint = "moved" if self._lab.moved else self._lab.shield.fingerprint()
            findings = [
                dataclasses.replace(f, text=self._secrets.hide(f.text), cause=self._secrets.hide(f.cause))
                for f in verdict.findings
            ]
            return dataclasses.replace(verdict, findings=findings, fingerprint=fingerprint)

        def line(verdict: Verdict) -> str:
            return f"{name}: {verdict.summary}" if verdict.summary else ""

        verdict = self._steps.step(name, inputs, judged, Verdict, describe=line, effect="observes")
        self._extend_goal(suspects=verdict.suspects)
        if name in ("final run", "tests"):
            self._steps.memory["red"] = (self._tree.digest(), verdict) if verdict.findings else None
        self._steps.memory[f"passed:{name}"] = verdict.fingerprint if verdict.passed else None
        return verdict
