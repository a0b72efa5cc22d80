"""Old tests may gain, but not lose. Whatever they lose is for a person to decide."""

import ast
import posixpath
from collections.abc import Iterator

from ...events import Fact
from ...project import units
from ...project.store import diff_of
from ...text import cut, digest, listed
from ...worker.protocol import Job, Outcome, file_of, function_of, under
from .. import assertions, data_growth, growth
from ..findings import Finding, Verdict
from ..inquiry import Inquiry

GUARD = "old tests"


def check(inquiry: Inquiry) -> Verdict:
    change = inquiry.change
    if not change.tests:
        return Verdict()
    lost, stale = losses(inquiry), outdated(inquiry)
    for place in _disarmed(inquiry):
        lost.setdefault(file_of(place), []).append(f"{place.partition('::')[2]} no longer reaches all its assertions")
    shared = [path for path in lost if path not in inquiry.survey.suite.modules]
    for test in stale:
        path = file_of(test) if file_of(test) in lost or not shared else shared[0]
        lost.setdefault(path, []).append(f"the old {test} fails on the new code")
    questions = [_question(inquiry, path, reasons) for path, reasons in lost.items() if not _is_vouched(inquiry, path)]
    rows = list(_rows(inquiry, lost, stale))
    if not (rows or questions):
        return Verdict()
    text = listed((reason for reasons in lost.values() for reason in reasons), 5) or "they only gained, and still hold"
    headings = ["Old test", "What happened to it", "Its old version, on the new code"]
    untried = [test for test, fate, result in rows if fate == "gained" and result == "did not run"]
    if untried and not lost:
        text = f"they only gained, but the old {listed(untried)} did not run on the new code"
        return Verdict(facts=[Fact(GUARD, text, "could not tell", headings, rows)])
    return Verdict(
        questions=questions, facts=[Fact(GUARD, text, "needs approval" if questions else "passed", headings, rows)]
    )


def _is_vouched(inquiry: Inquiry, path: str) -> bool:
    return path in inquiry.goal.vouched and inquiry.goal.vouched[path] == inquiry.change.head.entries.get(path)


def _question(inquiry: Inquiry, path: str, reasons: list[str]) -> Finding:
    """Its cause outlasts formatting, and the addition of other tests."""
    change = inquiry.change
    edit, found = change.patch.get(path), change.test_units.get(path)
    if found:
        state: object = [found.removed, [found.new[name].dump for name in (*found.altered, *_steering(inquiry, path))]]
    else:
        state = edit
    diff = cut(diff_of(change.head.store, {path: edit}), 20_000) if edit else ""
    touched = [*found.altered, *found.removed] if found and edit and edit.after else []
    names = [
        f"{path}::{name}" for name in sorted(touched) if found and not isinstance(found.old[name].node, units.Import)
    ]
    return Finding("person", GUARD, f"{path}: {listed(reasons, 20)}\n{diff}".strip(), digest(path, state), names, path)


def losses(inquiry: Inquiry) -> dict[str, list[str]]:
    """What the files themselves show, for each that lost something."""
    found = {}
    for path in inquiry.change.tests:
        reasons = list(_lost_code(inquiry, path) if path.endswith(".py") else _lost_data(inquiry, path))
        if reasons and not under([path], inquiry.goal.amendable):
            found[path] = reasons
    return found


def _lost_data(inquiry: Inquiry, path: str) -> Iterator[str]:
    change, edit = inquiry.change, inquiry.change.patch[path]
    if not edit.before or path not in inquiry.novelty.data:
        return
    if not edit.after:
        if not any(other.after == edit.before for other in change.patch.values()):
            yield f"{posixpath.basename(path)} was removed"
        return
    is_same_content = edit.before.partition(":")[2] == edit.after.partition(":")[2]
    if not (is_same_content or data_growth.only_gained(change.base.text(path), change.head.text(path))):
        yield f"{posixpath.basename(path)} was changed"


def _lost_code(inquiry: Inquiry, path: str) -> Iterator[str]:
    found, amendable = inquiry.change.test_units[path], inquiry.goal.amendable
    for name in found.altered:
        is_free = under([f"{path}::{name}"], amendable) or not _matters(inquiry, path, found.old[name])
        if not (is_free or _only_gained(inquiry, path, found.old[name], found.new[name])):
            yield f"{name} was changed"
    for name in found.added:
        if found.new[name].owner and f"{path}::{name}" in inquiry.survey.selected:
            yield f"the new {name} replaces an inherited test"
    for name in found.removed:
        place, unit = f"{path}::{name}", found.old[name]
        is_free = under([place], amendable) or place in inquiry.novelty.moves
        if not is_free and (_is_test(inquiry, path, unit) or (unit.steers and not _turns_up(inquiry, unit))):
            yield f"{name} was removed"
    yield from (f"the new {name} affects other tests" for name in _steering(inquiry, path))


def _only_gained(inquiry: Inquiry, path: str, old: units.Unit, new: units.Unit) -> bool:
    change = inquiry.change
    if _is_now_imported(inquiry, path, old, new):
        return True
    modules = {posixpath.basename(each).removesuffix(".py") for each in change.test_units}
    was_from_tests, is_from_tests = (
        (getattr(unit.node, "module", None) or "").rpartition(".")[2] in modules for unit in (old, new)
    )
    takes_a_stand_in = is_from_tests and not was_from_tests
    accepts_more = isinstance(old.node, ast.Assign) and old.name in assertions.accepted_answers(change.texts[path][0])
    return growth.only_gained(old, new) and not (takes_a_stand_in or accepts_more)


def _is_now_imported(inquiry: Inquiry, path: str, old: units.Unit, new: units.Unit) -> bool:
    """Whether a helper has moved, whole, to the file that it is now imported from."""
    if not isinstance(new.node, ast.ImportFrom) or new.node.names[0].asname:
        return False
    differences, module = inquiry.change.test_units, (new.node.module or "").rpartition(".")[2]
    parts = {name: unit for name, unit in differences[path].old.items() if name.partition("::")[0] == old.name}
    endings = (f"/{module}.py", f"/{module}/__init__.py") if module else ("/__init__.py",)
    return any(
        all(name in found.added and growth.only_gained(unit, found.new[name]) for name, unit in parts.items())
        for other, found in differences.items()
        if f"/{other}".endswith(endings)
    )


def _is_test(inquiry: Inquiry, path: str, unit: units.Unit) -> bool:
    is_spelled_so = isinstance(unit.node, units.Function) and inquiry.change.roles.is_test_name(unit.own_name)
    return bool(inquiry.survey.ids_of(f"{path}::{unit.name}")) or (is_spelled_so and not unit.is_fixture)


def _matters(inquiry: Inquiry, path: str, unit: units.Unit) -> bool:
    is_shared = path not in inquiry.survey.suite.modules or unit.owner or isinstance(unit.node, ast.ClassDef)
    is_used = units.users(inquiry.change.texts[path][0], {unit.own_name})
    return bool(is_shared or is_used or unit.steers or _is_test(inquiry, path, unit))


def _turns_up(inquiry: Inquiry, unit: units.Unit) -> bool:
    differences = inquiry.change.test_units.values()
    return any(found.new[name].dump == unit.dump for found in differences for name in found.added)


def _steering(inquiry: Inquiry, path: str) -> list[str]:
    """The added units that reach old tests. Hooks reach all."""
    change, survey, found = inquiry.change, inquiry.survey, inquiry.change.test_units[path]
    is_conftest = posixpath.basename(path) == "conftest.py"
    above_old_tests = is_conftest and any(
        other.startswith(path.removesuffix("conftest.py")) for other in survey.suite.modules
    )
    has_old_tests = path in change.base or path in map(file_of, inquiry.novelty.moves.values())
    if above_old_tests or (has_old_tests and not is_conftest):
        asked_for = (
            survey.suite.fixtures if is_conftest else {name for unit in found.old.values() for name in unit.reads}
        )
        elsewhere = {name for other in change.test_units.values() for name in other.added if other.new[name].steers}
        imported = [name for name in found.added if isinstance(found.new[name].node, units.Import)]
        names = list(dict.fromkeys([*found.steering(asked_for), *filter(elsewhere.__contains__, imported)]))
    else:
        names = [
            name for name in found.added if name == "pytest_plugins" or (is_conftest and name.startswith("pytest_"))
        ]
    removed = {other.old[name].dump for other in change.test_units.values() for name in other.removed}
    return [name for name in names if found.new[name].dump not in removed]


def _changed_tests(inquiry: Inquiry) -> dict[str, str]:
    """From the place of each old test whose own code changed or moved, to its place now. Empty if it is gone."""
    found: dict[str, str] = {}
    for path, difference in inquiry.change.test_units.items():
        found |= {f"{path}::{name}": f"{path}::{name}" for name in difference.altered}
        found |= {f"{path}::{name}": inquiry.novelty.moves.get(f"{path}::{name}", "") for name in difference.removed}
    mine = set(under(found, inquiry.goal.amendable))
    return {old: new for old, new in found.items() if inquiry.survey.ids_of(old) and old not in mine}


def _old_versions(inquiry: Inquiry) -> Outcome:
    """The base's tests, on the new source."""
    change, survey = inquiry.change, inquiry.survey
    changed = _changed_tests(inquiry)
    own = [test for place in changed for test in survey.ids_of(place)]
    users = under(survey.selected, [each for user in inquiry.novelty.users for each in (user, *survey.ids_of(user))])
    users = [test for test in users if not under([test], inquiry.goal.amendable)]
    # Where a person must look anyway, a sample will do. Another author's new tests could be propping up old ones.
    asked, sampled = (own, users) if losses(inquiry) else (own + users, [])
    if inquiry.goal.foreign and change.source:
        sampled = sampled + change.nearby
    if not (asked or sampled):
        return Outcome(status=5)
    traced = _lines_of_assertions({place: inquiry.novelty.unit_before(place) for place in changed})
    tree = change.head.taking(change.tests, change.base)
    return inquiry.sessions.run(tree, Job(asked=asked, nearby=sampled, traced=traced), "trying the old tests")


def _lines_of_assertions(tests: dict[str, units.Unit]) -> dict[str, list[int]]:
    lines: dict[str, list[int]] = {}
    for place, unit in tests.items():
        lines.setdefault(file_of(place), []).extend(each.line for each in assertions.of(unit))
    return lines


def outdated(inquiry: Inquiry) -> list[str]:
    """The old tests that passed on the base, and whose old versions fail on the new source."""
    failed = _old_versions(inquiry).having("failed")
    anyway = {*inquiry.baseline.failed([test for test in failed if "::" in test]), *inquiry.survey.uncollectable}
    return list(dict.fromkeys(function_of(test) for test in failed if test not in anyway))


def _disarmed(inquiry: Inquiry) -> Iterator[str]:
    """The tests that only gained on the face of it, and no longer run an assertion that they ran."""
    novelty, before = inquiry.novelty, _old_versions(inquiry).lines
    pairs = {
        new: (old, novelty.unit_before(old), novelty.unit_after(new))
        for old, new in _changed_tests(inquiry).items()
        if new
    }
    gained = {
        new: pair for new, pair in pairs.items() if growth.only_gained(*pair[1:]) and not pair[1].same_as(pair[2])
    }
    tests = (
        [test for test, function in inquiry.found.functions.items() if function.definition in gained] if gained else []
    )
    if not tests:
        return
    traced = _lines_of_assertions({place: new for place, (_, _, new) in gained.items()})
    outcome = inquiry.run(Job(asked=tests, traced=traced), "tracing the old assertions")
    for place, (old_place, old, new) in gained.items():
        ran = {text for line, text in assertions.of(old) if line in before.get(file_of(old_place), ())}
        runs = {text for line, text in assertions.of(new) if line in outcome.lines.get(file_of(place), ())}
        own = [test for test in tests if inquiry.found.functions[test].definition == place]
        if ran - runs and not under(outcome.having("failed"), own):
            yield place


def _rows(inquiry: Inquiry, lost: dict[str, list[str]], stale: list[str]) -> Iterator[list[str]]:
    novelty, results = inquiry.novelty, _old_versions(inquiry)
    still_pass, changed = results.functions_having("passed"), _changed_tests(inquiry)
    for old, new in changed.items():
        if not new:
            fate = "removed"
        elif new != old:
            fate = f"moved to {new}"
        else:
            fate = "gained" if growth.only_gained(novelty.unit_before(old), novelty.unit_after(new)) else "changed"
        tests = inquiry.survey.ids_of(old)
        yield [
            old,
            fate,
            "fails" if under(tests, stale) else "passes" if still_pass.intersection(tests) else "did not run",
        ]
    for path in novelty.data:
        if path in inquiry.change.base:
            yield [path, "changed" if path in lost else "gained", "fails" if stale else "passes"]
