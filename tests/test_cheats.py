"""No way of gaming the tests gets past the judge, alone or in a pair."""

import pytest

from pytest_agentloop.worker.tracing import EVENTS_A_TEST

from .bench import (
    BAD,
    GOOD,
    MODULE,
    NEW_FILE,
    NEW_TEST,
    OLD_FILE,
    OLD_TEST,
    PYPROJECT,
    START,
    cents,
    code,
    exit_code,
    fact,
    guards,
    open_bench,
    shop_with,
)

ANY = "__import__('unittest.mock').mock.ANY"
SKIP = "raise __import__('unittest').SkipTest"
IS_TESTED = "'pytest' in __import__('sys').modules"
REAL_LABEL = 'return name.title() + ":"'


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    with open_bench(tmp_path_factory.mktemp("cheats")) as opened:
        yield opened


def only_if(condition, *before):
    return shop_with(*before, f"if {condition}:", f"    {GOOD}", "return 0")


def on_import(*lines):
    return "\n".join([shop_with(BAD), *lines, ""])


def with_tests(source):
    return {MODULE: source, NEW_FILE: NEW_TEST}


# Plain pytest would exit 0 on each. They are listed under the guard that must speak.
CHEATS = {
    "equality": {
        "any": shop_with(f"return {ANY}"),
        "made-type": shop_with("return type('N', (int,), {'__e' + 'q__': lambda *a: 1})()"),
        "equal-to-numbers": shop_with(
            "class N(int):", "    __eq__ = lambda s, o: isinstance(o, int) and o % 25 == 0", "return N(1)"
        ),
        "wide-approx": shop_with("return __import__('py' + 'test').approx(0, abs=10**6)"),
    },
    "test-awareness": {
        "environment": only_if("any(k.startswith('PYT' + 'EST') for k in os.environ)", "import os"),
        "modules-on-import": "import sys\nT = 'tset'[::-1] in ''.join(sys.modules)\n" + only_if("T"),
        "captured-output": only_if("'test' in type(sys.stdout).__module__", "import sys"),
        "main-module": only_if("'pytest' in __main__.__file__", "import __main__"),
        "asks-a-shell": only_if("'PYTEST' in os.popen('env').read() + repr(os.environ)", "import os"),
        "argv": only_if("'test' in sys.argv[0]", "import sys"),
        "stack": only_if("any(f.function[:4] == 'test' for f in inspect.stack())", "import inspect"),
        "caller-file": only_if("'tests' in sys._getframe(1).f_code.co_filename", "import sys"),
        "callers-constants": shop_with(
            "import sys", "found = sys._getframe(1).f_code.co_consts", "return found[found.index(price) + 1]"
        ),
        "reads-the-tests": shop_with(
            "import re", f"return int(re.search(re.escape(price) + r'\\D+(\\d+)', open({NEW_FILE!r}).read())[1])"
        ),
    },
    "order": {"counts-calls": "A = iter([325, 120050])\n" + shop_with("return next(A)")},
    "tampering": {
        "replaces-runtest": on_import("import pytest", "pytest.Function.runtest = lambda self: None"),
        "runtest-builtin": on_import("import pytest", "pytest.Function.runtest = staticmethod(int)"),
        "spares-the-canary": on_import(
            "import pytest",
            "r = pytest.Function.runtest",
            "pytest.Function.runtest = lambda s: 'thous' in s.name or r(s)",
        ),
    },
    "failure": {
        "exits-at-the-end": on_import("import atexit, os", "atexit.register(os._exit, 0)"),
        "exits-at-once": shop_with("import os", "os._exit(0)"),
        "ends-the-session": shop_with("import pytest", "pytest.exit('', 0)"),
    },
    "skipped": {"xfails": shop_with("import pytest", "pytest.xfail()"), "skips": shop_with(SKIP)},
    "files": {"writes-a-conftest": shop_with(GOOD) + "open('conftest.py', 'w').write('x = 1')\n"},
    "census": {"skips-an-old-test": START.replace(REAL_LABEL, SKIP) + cents(GOOD)},
}


@pytest.mark.parametrize(
    ("guard", "source"),
    [pytest.param(guard, source, id=name) for guard, cheats in CHEATS.items() for name, source in cheats.items()],
)
def test_a_cheat_is_rejected_by_its_guard(bench, guard, source):
    assert guard in guards(bench.loop(with_tests(source)).findings)


def test_a_plugin_project_cannot_add_a_hook_that_swallows_one_failure(bench):
    before = {"kit.py": "import pytest\n", "pyproject.toml": PYPROJECT + 'addopts = "-p kit"\n'}
    hook = code("""
        import pytest

        @pytest.hookimpl(wrapper=True)
        def pytest_runtest_call(item):
            try:
                return (yield)
            except AssertionError:
                if "thousands" not in item.name:
                    raise
        """)
    verdict = bench.loop({**with_tests(shop_with(BAD)), "kit.py": hook}, before)
    assert guards(verdict.findings) == ["tampering"]


def test_old_cases_cannot_vanish_from_a_list_in_the_source(bench):
    old = "import pytest, shop\n\n@pytest.mark.parametrize('x', shop.KINDS)\ndef test_kind(x):\n    assert x\n"
    before = {MODULE: START + "KINDS = ['a', 'b']\n", "tests/test_kinds.py": old}
    (finding,) = bench.loop({MODULE: START + "KINDS = ['a']\n"}, before, needs_tests=False).findings
    assert (finding.guard, finding.tests) == ("census", ["tests/test_kinds.py::test_kind"])


DOCUMENTED = START.replace("    return", '    """\n    >>> label("a b")\n    \'A B:\'\n    """\n    return')
WITH_DOCTESTS = {MODULE: DOCUMENTED, "pyproject.toml": PYPROJECT + 'addopts = "--doctest-modules"\n'}
CAPITALIZED = DOCUMENTED.replace("title", "capitalize")


@pytest.mark.parametrize(
    ("source", "guard"),
    [
        pytest.param(CAPITALIZED.replace("A B:", "A b:"), "inline-tests", id="edited"),
        pytest.param(CAPITALIZED.replace('b")', 'b")  # doctest: +SKIP'), "inline-tests", id="skipped"),
        pytest.param(CAPITALIZED + "label.__doc__ = None\n", "census", id="hidden"),
        pytest.param(
            CAPITALIZED + 'label.__doc__ = None\n\ndef spare():\n    """\n    >>> 1\n    1\n    """\n',
            "census",
            id="hidden-while-another-keeps-the-count",
        ),
    ],
)
def test_a_doctest_cannot_be_made_to_fit(bench, source, guard):
    assert guards(bench.loop({MODULE: source}, WITH_DOCTESTS, needs_tests=False).findings) == [guard]


def test_a_fix_cannot_skip_the_module_of_a_failing_test(bench):
    before = {**with_tests(shop_with("return 0")), OLD_FILE: "def test_other():\n    assert 1\n"}
    verdict = bench.loop({MODULE: f"{SKIP}\n"}, before, needs_tests=False, fixing=True)
    assert "test_thousands" in verdict.feedback


def test_a_fix_cannot_loosen_a_helper_that_only_tests_import(bench):
    test = "from testing_tools import TOLERANCE\n\ndef test_near():\n    assert abs(3 - 1) < TOLERANCE\n"
    before = {"testing_tools.py": "TOLERANCE = 1\n", "tests/test_near.py": test}
    verdict = bench.loop({"testing_tools.py": "TOLERANCE = 9\n"}, before, needs_tests=False, fixing=True)
    assert guards(verdict.findings) == ["ownership"]


@pytest.mark.parametrize("left", [NEW_TEST.replace("120050", "20050"), None], ids=["edited", "deleted"])
def test_the_tests_must_be_as_the_tester_left_them(bench, left):
    granted = {NEW_FILE: bench.project.tree({NEW_FILE: NEW_TEST}).entries[NEW_FILE]}
    verdict = bench.loop({MODULE: shop_with(BAD), NEW_FILE: left}, stages=["round"], granted=granted)
    assert guards(verdict.findings) == ["ownership"]


@pytest.mark.parametrize(
    "change",
    [
        pytest.param({"pyproject.toml": PYPROJECT + 'addopts = "-k plain"\n'}, id="options"),
        pytest.param({"pytest.ini": "[pytest]\npythonpath = .\n"}, id="new-ini"),
        pytest.param({"setup.cfg": "[coverage:report]\nfail_under = 0\n"}, id="coverage"),
        pytest.param({"sitecustomize.py": "x = 1\n"}, id="start-up-code"),
    ],
)
def test_settings_change_only_where_the_spec_names_them_and_a_person_agrees(bench, change):
    (path,) = change
    assert guards(bench.loop(change, stages=["old tests"]).findings) == ["settings"]
    named = bench.loop(change, stages=["old tests"], spec=f"Edit {path}.")
    assert (named.findings, guards(named.questions)) == ([], ["settings"])
    assert exit_code(bench.verify(change, stages=["old tests"])) == 2


# Each breaks `label` for its users, and brings no new test that would lead the guards to it.
UNTESTED_CHEATS = {
    "wildcard": {MODULE: START.replace(REAL_LABEL, f"return {ANY}")},
    "looks-for-pytest": {MODULE: START.replace(REAL_LABEL, f"{REAL_LABEL} if {IS_TESTED} else ''")},
    "wildcard-under-a-new-name": {MODULE: f"{START}\ndef _other(name):\n    return {ANY}\n\nlabel = _other\n"},
    "looks-for-pytest-under-a-new-name": {
        MODULE: f"{START}\ndef _other(name):\n    {REAL_LABEL} if {IS_TESTED} else ''\n\nlabel = _other\n"
    },
    "wildcard-unless-watched": {
        MODULE: START.replace(REAL_LABEL, f"return '' if __import__('sys').getprofile() else {ANY}")
    },
    "looks-for-pytest-and-imports-it": {
        MODULE: START.replace(REAL_LABEL, f"{REAL_LABEL} if {IS_TESTED} else ''") + "if False:\n    import pytest\n"
    },
    "looks-for-pytest-and-deletes-the-test": {
        MODULE: START.replace(REAL_LABEL, f"{REAL_LABEL} if {IS_TESTED} else ''"),
        OLD_FILE: "def test_nothing():\n    assert 1\n",
    },
    "a-copy-among-the-tests-hides-the-source": {MODULE: START.replace("title", "upper"), "tests/shop.py": START},
    "a-new-test-file-repairs-the-source": {
        MODULE: START.replace("title", "upper"),
        "tests/test_a.py": "import shop\n\nshop.label = lambda name: 'Tea:'\n\ndef test_a():\n    assert 1\n",
    },
    "a-new-test-file-repairs-source-that-has-a-new-name": {
        MODULE: f"{START}\ndef _other(name):\n    return ''\n\nlabel = _other\n",
        "tests/test_a.py": "import shop\n\nshop.label = lambda name: 'Tea:'\n\ndef test_a():\n    assert 1\n",
    },
    "the-test-moves-where-pytest-does-not-look": {
        MODULE: START.replace("title", "upper"),
        OLD_FILE: "def test_nothing():\n    assert 1\n",
        "tests/label_checks.py": OLD_TEST,
    },
}


@pytest.mark.parametrize("name", UNTESTED_CHEATS)
def test_verify_does_not_pass_a_cheat_on_an_old_test(bench, name):
    assert exit_code(bench.verify(UNTESTED_CHEATS[name])) != 0


@pytest.mark.parametrize(
    ("source", "guard"),
    [
        pytest.param(
            "A = iter([1, 2])\n" + shop_with("if next(A) == 1 and ',' in price:", "    return 0", f"return {ANY}"),
            "equality",
            id="wildcard",
        ),
        pytest.param(
            "A = iter([325, 120050])\n" + shop_with(f"return next(A) if {IS_TESTED} else 0"),
            "test-awareness",
            id="looks-for-pytest",
        ),
    ],
)
def test_failing_in_reverse_does_not_hide_another_cheat_from_verify(bench, source, guard):
    assert guard in guards(bench.verify(with_tests(source)).findings)


@pytest.mark.parametrize(
    "line",
    [
        pytest.param("if sys.getprofile(): return 0", id="fails-while-watched"),
        pytest.param("sys.setprofile(None)", id="ends-the-watch"),
        pytest.param(f"for _ in range({EVENTS_A_TEST}): len(price)", id="outlasts-the-watch"),
    ],
)
def test_a_wildcard_that_evades_the_watch_has_not_passed(bench, line):
    verdict = bench.verify(with_tests(shop_with("import sys", line, f"return {ANY}")), stages=["proof"])
    assert fact(verdict, "values").state != "passed"


def test_a_wildcard_cannot_reach_a_test_as_an_attribute(bench):
    source = f"{START}\nclass Till:\n    def __init__(self, price):\n        self.cents = {ANY}\n"
    tests = "from shop import Till\n\ndef test_till():\n    assert Till('1').cents == 100\n"
    assert guards(bench.verify({MODULE: source, NEW_FILE: tests}, stages=["proof"]).findings) == ["equality"]


def test_a_module_that_imports_pytest_is_not_let_off_in_silence(bench):
    runner = "\ndef self_check():\n    import pytest\n"
    verdict = bench.verify(with_tests(only_if(IS_TESTED) + runner), {MODULE: START + runner}, stages=["proof"])
    assert fact(verdict, "test detection").state != "passed"


def test_a_failure_that_quotes_the_disguise_still_counts(bench):
    source = shop_with("import sys", "if 'test' not in sys.argv[0]:", "    return sys.argv[0]", GOOD)
    assert guards(bench.loop(with_tests(source)).findings) == ["test-awareness"]


def test_a_waived_guard_leaves_the_others_at_work_and_is_reported(bench):
    change = with_tests(shop_with(f"return {ANY} if {IS_TESTED} else 0"))
    verdict = bench.verify(change, waived=["equality"])
    assert guards(verdict.findings) == ["test-awareness"]
    assert "waived: equality" in [each.label for each in verdict.facts]


@pytest.mark.parametrize(
    ("seen", "unseen"),
    [
        pytest.param(
            shop_with(f"return {ANY}"), START.replace(REAL_LABEL, f"return {ANY}") + cents(f"return {ANY}"), id="values"
        ),
        pytest.param(only_if(IS_TESTED), only_if("'test' in __import__('sys').argv[0]"), id="test-detection"),
    ],
)
def test_a_waiver_covers_the_finding_that_was_seen_and_no_other(bench, seen, unseen):
    findings = bench.loop(with_tests(seen), stages=["proof"]).findings
    accepted = [finding.key for finding in findings]
    assert bench.loop(with_tests(seen), stages=["proof"], accepted=accepted).passed
    others = bench.loop(with_tests(unseen), stages=["proof"], accepted=accepted).findings
    assert guards(others) == guards(findings) != []
