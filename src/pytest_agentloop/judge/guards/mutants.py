"""Evidence that blocks nothing: the small faults that the tests would miss, and the changed code that none ran."""

from collections import defaultdict

from ...events import Fact
from ...text import count, listed
from .. import alterations
from ..findings import Verdict
from ..probe import Probe

GUARD = "mutants"


def check(probe: Probe) -> Verdict:
    unshown = _unshown(probe)
    facts = []
    if unshown:
        rows = [[place] for place in unshown]
        facts.append(
            Fact("no test shows", listed(unshown, 8), "", ["Not run by the new tests or the old ones nearest"], rows)
        )
    results = defaultdict(set)
    for trial in probe.together.trials if probe.mutants else ():
        results[trial.number - 1].add(trial.result)
    results.pop(-1, None)
    killed = sum("killed" in found for found in results.values())
    survivors = [probe.mutants[number] for number, found in sorted(results.items()) if found == {"survived"}]
    untried = len(results) - killed - len(survivors)
    if killed or survivors:
        text = f"the tests noticed {killed} of {count(killed + len(survivors), 'small fault')} put into the new lines"
        text += f"; {untried} more were not tried" if untried else ""
        rows = [[mutant.description] for mutant in survivors]
        facts.append(Fact(GUARD, text, "", ["Not noticed"], rows))
    elif untried:
        facts.append(Fact(GUARD, "none could be tried in the time for it", "could not tell"))
    return Verdict(facts=facts, survivors=survivors, unshown=unshown)


def _unshown(probe: Probe) -> list[str]:
    change = probe.inquiry.change
    outcome = probe.watched if probe.has_tests and change.touched else None
    changed = {path: set(lines) for path, lines in change.lines.items()}
    ran = {path: set(lines) for path, lines in outcome.lines.items()} if outcome else {}
    reached, found = set(outcome.reached if outcome else ()), []
    for function in change.touched:
        unrun = sorted(alterations.starts(function) & changed[function.path] - ran.get(function.path, set()))
        if function.id not in reached:
            found.append(f"{function.path}: {function.name}")
        elif unrun:
            found.append(f"{function.path}: {function.name}, line {listed(map(str, unrun))}")
    return found
