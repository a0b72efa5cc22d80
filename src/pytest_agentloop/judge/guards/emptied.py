"""With the new functions doing nothing, the new tests must fail."""

from ...project import form, units
from ...project.store import Tree
from ...text import listed, mentions
from ...worker.protocol import Job, Trial, file_of, replaced, under
from .. import alterations
from ..change import Touched
from ..findings import Finding, Verdict, failed, passed, unsure
from ..inquiry import RED_PATIENCE
from ..probe import Probe

GUARD = "emptied code"
_SAYS_ONLY_THAT_IT_IS_MISSING = (
    "ImportError",
    "ModuleNotFoundError",
    "AttributeError",
    "NameError",
    "NotImplementedError",
)


def check(probe: Probe) -> Verdict:
    inquiry, goal = probe.inquiry, probe.inquiry.goal
    if not (probe.passing_new_tests and probe.new_functions):
        return Verdict()
    reached = [each for each in probe.new_functions if each.id in probe.watched.reached]
    if not any(_matters(probe, each, each in reached) for each in probe.new_functions):
        return Verdict()
    names = listed(each.name for each in reached) or "the new code"
    if any(_notices(probe, trial) for trial in probe.together.trials):
        return passed(GUARD, f"the new tests fail with {names} emptied")
    # On disk, tests that start another process meet it too.
    if not (tree := _on_disk(probe)):
        return unsure(GUARD, "the new functions could not be emptied")
    patience = RED_PATIENCE + 3 * max(inquiry.round.slow.values(), default=0)
    job = Job(forced=probe.passing_new_tests, stop_early=True, patience=patience)
    outcome = inquiry.sessions.run(tree, job, "trying the tests on emptied code")
    if probe.troubles(outcome):
        return passed(GUARD, f"the new tests fail with {names} emptied")
    if not outcome.having("passed"):
        return unsure(GUARD, "no test ran on the emptied code")
    if _old_tests_notice(probe, tree, patience):
        return passed(GUARD, f"old tests fail with {names} emptied")
    text = f"the new tests still pass with {listed(each.name for each in probe.new_functions)} emptied"
    blocks = (goal.needs_tests or not goal.foreign) and not _shows_other_code(probe)
    finding = Finding(
        "tester", "emptied", f"T{text[1:]}, so that it only returns None. Assert on what the code does.", "emptied"
    )
    return failed(GUARD, text, *([finding] if blocks else []))


def _notices(probe: Probe, trial: Trial) -> bool:
    return trial.number == 0 and trial.result == "killed" and bool(under([trial.test], probe.passing_new_tests))


def _old_tests_notice(probe: Probe, tree: Tree, patience: float) -> bool:
    """A private helper that nobody asked for may only serve what the code did before."""
    names = [each.name.rpartition(".")[2] for each in probe.new_functions]
    if not all(name.startswith("_") and not mentions(probe.inquiry.goal.spec, name) for name in names):
        return False
    beside = under(probe.inquiry.survey.selected, set(map(file_of, probe.passing_new_tests)))
    job = Job(asked=beside, stop_early=True, patience=patience)
    failing = probe.inquiry.sessions.run(tree, job, "trying the old tests on emptied code").having("failed")
    return bool(beside and set(failing).difference(probe.inquiry.baseline.failed(failing)))


def _matters(probe: Probe, function: Touched, is_reached: bool) -> bool:
    inquiry, name = probe.inquiry, function.name.rpartition(".")[2]
    tests = "".join(inquiry.change.texts[path][1] for path in inquiry.change.test_units)
    is_all_new = all(each.new for each in inquiry.change.touched)
    is_promised = mentions(tests if inquiry.goal.foreign else inquiry.goal.text, name)
    return is_promised or (is_reached and (is_all_new or not name.startswith("_")))


def _shows_other_code(probe: Probe) -> bool:
    """Whether the tests went from red to green on what an old function does, and the spec promises no new one."""
    inquiry = probe.inquiry
    old_ones = [
        each for each in inquiry.change.touched if each not in probe.new_functions and each.id in probe.watched.reached
    ]
    is_promised = any(mentions(inquiry.goal.spec, each.name.rpartition(".")[2]) for each in probe.new_functions)
    kinds = {failure.kind for failure in inquiry.red.outcome.failures if failure.phase == "call"}
    return bool(old_ones and kinds.difference(_SAYS_ONLY_THAT_IT_IS_MISSING)) and not is_promised


def _on_disk(probe: Probe) -> Tree | None:
    head, entries = probe.inquiry.change.head, {}
    for path, replacements in alterations.emptied(probe.new_functions).replacements.items():
        text = replaced(head.text(path), replacements)
        try:
            compile(units.parse(text), path, "exec", dont_inherit=True)
        except SyntaxError:
            return None
        entries[path] = head.store.put(form.rewritten(path, head.read(path), text))
    return head.having(entries)
