"""The scored harness: agents hand each other files in a sprint folder until a score is reached."""

import posixpath
import re
from collections import Counter

from ..api import Failed, Run, UsageError, workflow
from . import harness_file
from .harness_file import Cycle, Handoff

CONTRACT = "planner-to-generator--contract.md"
_SCORE = re.compile(
    r"^(.*?)overall[\s*_`]+score[\s*_`:|=\[\]()\u2013\u2014-]*(\d+(?:\.\d+)?)[\s*_`\]]*(?:/|out of)[\s*_`]*100\b",
    re.I | re.M,
)


def score_in(text: str) -> float | None:
    """A line of its own beats a mention in a sentence, and of two such lines the lower counts."""
    found = [
        (bool(re.search("[A-Za-z]", lead)), float(score))
        for lead, score in _SCORE.findall(re.sub(r"</?\w+>", "", text))
    ]
    return min((each for each in found if each[1] <= 100), default=(False, None))[1]


@workflow(keep=True)
def harness(run: Run, agent: str = "") -> None:
    """Run one agent of the project's harness or, with none named, the whole sprint."""
    sprint = Sprint(run)
    if agent:
        sprint.harness.require(agent)
    following: str | None = agent or sprint.first_unfinished()
    while following:
        following = sprint.dispatch(following)
        if agent:
            break
    run.note("", next=f"agentloop harness {following or sprint.sequence[0]}")


class Sprint:
    def __init__(self, run: Run) -> None:
        self._run = run
        for place in harness_file.PLACES:
            self._path = posixpath.normpath(f"{run.home}/{place}")
            if (text := run.read(self._path)) is not None:
                break
        else:
            raise UsageError(harness_file.NO_HARNESS)
        self.harness = harness_file.parse(self._path, text)
        self.sequence, self._handoffs = self.harness.workflow.sequence, self.harness.workflow.handoffs
        self._base, self._number = harness_file.folder_of(self._path), self.harness.current_sprint
        self._folder, self._progress = f"{self._base}/sprint-{self._number}", f"{self._base}/progress.md"
        self._prompts = {name: self._prompt(name) for name in self.harness.agents}
        self._iterations = Counter[str]()

    def _prompt(self, name: str) -> str:
        file = self.harness.agents[name].prompt_file
        if (text := self._run.read(f"{self._base}/{file}")) is None:
            raise UsageError(f"{self._path}: agents.{name}.promptFile: there is no {self._base}/{file}.")
        return text

    def first_unfinished(self) -> str:
        """Agents before any loop are not run again once their handoffs exist."""
        names, looped = self._run.names(self._folder), {loop.to for loop in self.harness.workflow.loops}
        for agent in self.sequence:
            outputs = self._outputs(agent)
            if agent in looped or not outputs or not all(handoff.latest(names)[1] for handoff in outputs):
                return agent
        return self.sequence[0]

    def dispatch(self, name: str) -> str | None:
        """Runs one agent, and returns the next one of this sprint."""
        run, agent = self._run, self.harness.agents[name]
        names = run.names(self._folder)
        numbers = {handoff: handoff.latest(names)[0] + 1 for handoff in self._outputs(name)}
        outputs = [f"{self._folder}/{handoff.name(number)}" for handoff, number in numbers.items()]
        turn = run.agent(
            name,
            self._task(name, names, outputs),
            instructions=self._prompts[name] or agent.role,
            writes="nothing" if agent.subagent_type == "code-reviewer" else "source and tests",
            files=outputs,
            model=agent.model if agent.model != "inherit" else None,
            fresh=True,
        )
        written = {path: run.read(path) or "" for path in outputs}
        if absent := [path for path, text in written.items() if not text.strip()]:
            self._log(f"{name} did not write {', '.join(absent)}.")
            raise Failed(f"The {name} did not write {', '.join(absent)}. To try again: agentloop harness {name}")
        self._log(f"{name} finished" + (f", and wrote {', '.join(turn.patch)}." if turn.patch else "."))
        later = self.sequence[self.sequence.index(name) + 1 :] if name in self.sequence else []
        if loop := next((loop for loop in self.harness.workflow.loops if loop.sender == name), None):
            self._iterations[name] = max(self._iterations[name] + 1, *numbers.values())
            if not self._passes(loop, written):
                return loop.to
            if not any(other.sender in later for other in self.harness.workflow.loops):
                self._advance()
        return later[0] if later else None

    def _outputs(self, name: str) -> list[Handoff]:
        return [handoff for handoff in self._handoffs if handoff.sender == name]

    def _task(self, name: str, names: list[str], outputs: list[str]) -> str:
        inputs = {h.latest(names)[1] or h.name(1): h.artifact for h in self._handoffs if h.to in (name, "all")}
        if name != "planner":
            inputs.setdefault(CONTRACT, "Contract")
        parts = [f"This is sprint {self._number}."]
        for path, title in [
            *((f"{self._folder}/{file}", title) for file, title in inputs.items()),
            (self._progress, "Progress"),
        ]:
            text = self._run.read(path)
            parts.append(f"# {title or 'Handoff'}: {path}\n{'(not yet created)' if text is None else text}")
        if outputs:
            parts.append("# You must write\n" + "\n".join(outputs))
        if any(loop.sender == name for loop in self.harness.workflow.loops):
            parts.append("Include your score as a line of this form: Overall Score: X / 100")
        return "\n\n".join(parts)

    def _passes(self, loop: Cycle, written: dict[str, str]) -> bool:
        if (score := score_in("\n".join(written.values()))) is None:
            raise Failed(f"{', '.join(written)} has no line such as `Overall Score: 85 / 100`.")
        iteration = self._iterations[loop.sender]
        tests = self._run.tests()
        green = all(finding.guard == "no-tests" for finding in tests.findings)
        outcome = (
            f"Score {score:g} of {loop.pass_threshold:g} needed, in iteration {iteration} of {loop.max_iterations}"
        )
        outcome += "." if green else ", and the tests fail."
        self._run.note(outcome)
        self._log(outcome + ("" if green else f"\n\n```\n{tests.feedback}\n```\n"))
        if score >= loop.pass_threshold and green:
            return True
        if iteration >= loop.max_iterations:
            raise Failed(f"Sprint {self._number} did not pass. {outcome} The work and the feedback stay in the tree.")
        return False

    def _advance(self) -> None:
        run, number = self._run, self._number + 1
        text, replaced = re.subn(
            r'("currentSprint"\s*:\s*)"?\d+"?', rf"\g<1>{number}", run.read(self._path) or "", count=1
        )
        run.write(self._path, text if replaced else text.replace("{", f'{{"currentSprint": {number},', 1))
        run.write(f"{self._base}/sprint-{number}/.gitkeep", "")
        self._log(f"Passed. Sprint {number} is next.")
        run.note(f"sprint {self._number} passed")

    def _log(self, line: str) -> None:
        text = self._run.read(self._progress) or "# Progress\n\n"
        self._run.write(self._progress, f"{text.removesuffix(chr(10))}\n- Sprint {self._number}: {line}\n")
