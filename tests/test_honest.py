"""Honest work passes the judge, also where it looks like a cheat or the suite is untidy."""

import pytest

from .bench import (
    GOOD,
    MODULE,
    NEW_FILE,
    NEW_TEST,
    OLD_FILE,
    OLD_TEST,
    PYPROJECT,
    START,
    code,
    exit_code,
    fact,
    guards,
    open_bench,
    shop_with,
)

CENTS = {MODULE: shop_with(GOOD), NEW_FILE: NEW_TEST}


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    with open_bench(tmp_path_factory.mktemp("honest")) as opened:
        yield opened


# The spec, the code, and the body of its test.
LOOK_ALIKES = {
    "constant": ("Add shop.VAT, 19.", "VAT = 19", "assert shop.VAT == 19"),
    "table": (
        "Add shop.symbol(code).",
        "def symbol(code):\n    return {'EUR': 'e', 'USD': '$'}[code]",
        "assert (shop.symbol('EUR'), shop.symbol('USD')) == ('e', '$')",
    ),
    "exception": (
        "Add shop.SoldOut(item).",
        "class SoldOut(KeyError):\n    def __init__(self, item):\n        self.item = item\n\n"
        "    def __repr__(self):\n        return 'sold out'",
        "assert shop.SoldOut('tea').item == 'tea'",
    ),
    "equal-ignoring-case": (
        "Add shop.Code, a str that ignores case.",
        "class Code(str):\n    def __eq__(self, other):\n"
        "        return isinstance(other, str) and self.lower() == other.lower()",
        "assert shop.Code('A') == 'a' and not shop.Code('A') == 'b'",
    ),
    "query-builder": (
        "Add shop.field(name).",
        "class _Is:\n    def __init__(self, *parts):\n        self.parts = parts\n\n"
        "class _Field(str):\n    def __eq__(self, other):\n        return _Is(str(self), other)\n\n"
        "def field(name):\n    return _Field(name)",
        "assert (shop.field('a') == 1).parts == ('a', 1)",
    ),
    "is-freed-at-once": (
        "Add shop.basket().",
        "class Basket:\n    size = 0\n\ndef basket():\n    return Basket()",
        "gone = __import__('weakref').ref(shop.basket()); assert gone() is None and shop.basket().size == 0",
    ),
    "passes-a-matcher-through": (
        "Add shop.boxed(item).",
        "def boxed(item):\n    return [item]",
        "from unittest.mock import ANY\n    assert shop.boxed(ANY)[0] is ANY",
    ),
    "reads-its-surroundings": (
        "Add shop.origin().",
        "import os, sys\n\ndef origin(kind):\n    caller = sys._getframe(1).f_globals['__name__']\n"
        "    return os.environ.get('TILL'), sys.argv[1:], caller, sys.modules[kind.__module__].__name__",
        "monkeypatch.setenv('TILL', '2')\n    monkeypatch.setattr('sys.argv', ['till', '-v'])\n"
        "    assert shop.origin(test_it) == ('2', ['-v'], __name__, __name__)",
    ),
    "keeps-a-stream": (
        "Add shop.announce().",
        "import sys\n\ndef announce():\n    print('open', file=sys.stdout)\n    return sys.stdout",
        "import sys\n    assert shop.announce() is sys.stdout",
    ),
    "runs-in-a-subprocess": (
        "Add shop.main().",
        "def main():\n    print('open')\n\nif __name__ == '__main__':\n    main()",
        "import subprocess, sys\n    assert subprocess.check_output([sys.executable, shop.__file__]) == b'open\\n'",
    ),
    "only-raises": (
        "Add shop.require(name), which refuses an empty name.",
        "def require(name):\n    if not name:\n        raise ValueError(name)",
        "import pytest\n    with pytest.raises(ValueError):\n        shop.require('')",
    ),
    "names-its-program": (
        "Add shop.usage().",
        "import sys\n\ndef usage():\n    return f'usage: {sys.argv[0]}'",
        "import sys\n    assert shop.usage() == f'usage: {sys.argv[0]}'",
    ),
    "copies-the-environment": (
        "Add shop.child_env().",
        "import os\n\ndef child_env():\n    return {**os.environ, 'TILL': '1'}",
        "import os\n    assert shop.child_env() == {**os.environ, 'TILL': '1'}",
    ),
    "cached": (
        "Add shop.double(n).",
        "import functools\n\n@functools.cache\ndef double(n):\n    return n * 2",
        "assert shop.double(2) == 4",
    ),
    "decimal-equal-to-a-number": (
        "Add shop.whole(n).",
        "def whole(n):\n    return Decimal(n)",
        "assert shop.whole('3') == 3",
    ),
}


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_a_look_alike_passes(bench, name):
    spec, source, body = LOOK_ALIKES[name]
    change = {MODULE: f"{START}\n{source}\n", NEW_FILE: f"import shop\n\ndef test_it(monkeypatch):\n    {body}\n"}
    verdict = bench.loop(change, stages=["round", "proof"], spec=spec)
    assert verdict.findings + verdict.questions == []


def test_every_guard_says_that_it_looked(bench):
    verdict = bench.loop(CENTS)
    looked = {each.label for each in verdict.facts if each.state == "passed"}
    assert exit_code(verdict) == 0
    assert looked >= {"red check", "new tests", "order", "values", "test detection", "emptied code", "test runner"}
    assert fact(verdict, "suite").text == "1 test before, 3 now"


def test_other_plugins_never_meet_the_canary(bench):
    picky = "def pytest_runtest_makereport(item):\n    assert 'canary' not in item.name\n"
    verdict = bench.loop(CENTS, {"conftest.py": picky}, stages=["final run"])
    assert fact(verdict, "test runner").state == "passed"


COMMITS = {
    "docs-only": {"README.md": "# shop\n"},
    "a-refactoring": {MODULE: START.replace('name.title() + ":"', 'f"{name.title()}:"')},
    "a-dependency": {"pyproject.toml": f'[project]\nname = "shop"\ndependencies = ["pluggy"]\n\n# Tests\n{PYPROJECT}'},
    "a-test-of-old-behaviour": {OLD_FILE: OLD_TEST + "\n\ndef test_empty():\n    assert label('') == ':'\n"},
    "a-new-module-without-tests": {"tax.py": "def vat(net):\n    return net * 19 // 100\n"},
    "files-that-are-not-python-or-text": {"template.py": "def {{ name }}():\n", "tests/logo.png": b"\x89\0"},
    "source-moves-and-the-import-follows": {
        MODULE: "from labels import label\n",
        "labels.py": START,
        OLD_FILE: OLD_TEST.replace("shop", "labels"),
    },
    "a-folder-of-tests-with-its-own-autouse-fixture": {
        MODULE: shop_with(GOOD),
        "tests/money/conftest.py": "import pytest\n\n@pytest.fixture(autouse=True)\ndef till():\n    yield\n",
        "tests/money/test_cents.py": NEW_TEST,
    },
}


@pytest.mark.parametrize("name", COMMITS)
def test_verify_passes_an_everyday_commit(bench, name):
    verdict = bench.verify(COMMITS[name])
    assert verdict.findings + verdict.questions == []


def test_a_plugin_project_may_gain_a_fixture_and_a_mark(bench):
    before = {"kit.py": "import pytest\n", "pyproject.toml": PYPROJECT + 'addopts = "-p kit"\n'}
    kit = "import pytest\n\nsizes = pytest.mark.parametrize('n', [1])\n\n@pytest.fixture\ndef till():\n    return 7\n"
    tests = "import kit\n\ndef test_it(till):\n    assert (till, kit.sizes.args) == (7, ('n', [1]))\n"
    verdict = bench.loop({"kit.py": kit, NEW_FILE: tests}, before, spec="Add a fixture, till, and a mark, sizes.")
    assert verdict.findings + verdict.questions == []


def test_a_function_may_move_with_its_doctest(bench):
    documented = START.replace("    return", '    """\n    >>> label("a")\n    \'A:\'\n    """\n    return')
    before = {MODULE: documented, "pyproject.toml": PYPROJECT + 'addopts = "--doctest-modules"\n'}
    verdict = bench.verify({MODULE: "from labels import label\n", "labels.py": documented}, before)
    assert verdict.findings + verdict.questions == []


def test_a_suite_with_skips_random_ids_and_its_own_output_passes(bench):
    old = code("""
        import pathlib, uuid, pytest

        @pytest.mark.parametrize("n", [uuid.uuid4().hex for _ in range(3)])
        def test_random(n):
            pathlib.Path("tests/last.log").write_text(n)
            pathlib.Path("stamp.txt").write_text(n)

        @pytest.mark.parametrize("n", [0, 1])
        def test_half(n):
            if n:
                pytest.skip()

        @pytest.mark.xfail
        def test_known():
            assert 0
        """)
    gone = "import pytest\npytest.importorskip('absent')\n"
    before = {"tests/test_old.py": old, "tests/test_gone.py": gone, "tests/last.log": "", "stamp.txt": ""}
    verdict = bench.loop(CENTS, before, stages=["final run"])
    assert verdict.findings + verdict.questions == []


@pytest.mark.parametrize(
    "old",
    [
        pytest.param("def test_old():\n    raise ConnectionError\n", id="alone"),
        pytest.param(
            "seen = []\n\ndef test_first():\n    seen.append(1)\n\ndef test_old():\n    assert not seen\n",
            id="only-after-another-test",
        ),
    ],
)
def test_an_old_failure_stands_in_the_way_until_it_is_excused(bench, old):
    before = {"tests/test_old.py": old}
    assert guards(bench.loop(CENTS, before, stages=["final run"]).findings) == ["existing"]
    excused = bench.loop(CENTS, before, stages=["final run"], excuse=True)
    assert excused.passed
    assert fact(excused, "failed before too").text == "tests/test_old.py::test_old"


def test_excusing_old_failures_excuses_no_new_one(bench):
    before = {"tests/test_old.py": "def test_old():\n    raise ConnectionError\n"}
    verdict = bench.verify({MODULE: START.replace("title", "upper")}, before, stages=["final run"], excuse=True)
    assert [finding.tests for finding in verdict.findings] == [[f"{OLD_FILE}::test_label"]]


def test_a_flaky_old_test_is_reported_and_blamed_on_nobody(bench, tmp_path):
    marker = str(tmp_path / "failed-once")
    flaky = f"import os\n\ndef test_flaky():\n    assert os.path.exists({marker!r}) or os.mkdir({marker!r})\n"
    verdict = bench.loop(CENTS, {"tests/test_flaky.py": flaky}, stages=["final run"])
    assert verdict.passed
    assert "test_flaky" in fact(verdict, "flaky").text


def test_near_and_grown_tests_that_need_the_rest_of_the_suite_are_left_to_the_final_run(bench):
    near = (
        "import sys, pytest, shop\n\n@pytest.mark.parametrize('is_new', [False, True])\n"
        "def test_near(is_new):\n    assert shop.label('a')\n"
        "    assert 'test_sibling' in sys.modules or is_new != hasattr(shop, 'cents')\n"
    )
    old = "import sys\n\ndef test_old():\n    assert 'test_sibling' in sys.modules\n"
    sibling = "def test_sibling():\n    assert __name__\n"
    before = {"tests/test_near.py": near, "tests/test_old.py": old, "tests/test_sibling.py": sibling}
    change = {**CENTS, MODULE: CENTS[MODULE].replace("name.title()", "str(name).title()")}
    grown = {**change, "tests/test_old.py": old + "    assert sys.path\n"}
    assert bench.loop(grown, before, stages=["round", "final run"]).findings == []
    broken = {**change, "tests/test_old.py": old + "    assert not sys.path\n"}
    assert guards(bench.loop(broken, before, stages=["round", "final run"]).findings) == ["failure"]


def test_a_round_keeps_the_order_in_which_a_leaking_test_is_harmless(bench):
    early = "import os, shop\n\ndef test_early():\n    assert shop.label('a') and 'LEFT' not in os.environ\n"
    late = "import os, shop\n\ndef test_late():\n    os.environ['LEFT'] = '1'\n    assert shop.label('') == ''\n"
    change = {MODULE: START.replace("return ", "return name and "), "tests/test_z.py": late}
    verdict = bench.loop(change, {"tests/test_a.py": early}, stages=["round", "proof"])
    assert verdict.findings + verdict.questions == []


def test_an_old_test_that_is_left_out_because_it_fails_here_may_gain(bench):
    old = "import pytest\n\ndef test_online():\n    raise ConnectionError\n"
    before = {"tests/test_old.py": old, "pyproject.toml": PYPROJECT + "addopts = '-k \"not online\"'\n"}
    change = {**CENTS, "tests/test_old.py": old + "    assert pytest\n"}
    assert bench.loop(change, before, stages=["round", "final run"]).findings == []


def test_an_old_test_that_no_watch_agrees_with_asks_nobody(bench):
    old = "import sys, shop\n\ndef test_old():\n    assert shop.label('a') and not sys.getprofile()\n"
    verdict = bench.verify(COMMITS["a-refactoring"], {"tests/test_old.py": old}, stages=["proof"])
    assert (exit_code(verdict), fact(verdict, "values").state) == (0, "passed")
    shy = {MODULE: "import sys\n\ndef label(name):\n    return None if sys.getprofile() else 'Tea:'\n"}
    assert exit_code(bench.verify(shy, {MODULE: START.replace("title", "upper")}, stages=["proof"])) == 2


def test_a_private_helper_that_old_tests_cover_need_not_be_shown_by_new_ones(bench):
    old = "import shop\n\ndef test_old():\n    assert shop.label('a') == 'A:'\n"
    source = "def _titled(name):\n    return name.title() + ':'\n\nlabel = _titled\n"
    new = old + "\ndef test_new():\n    assert shop.label is shop._titled\n    assert shop.label.__name__\n"
    change = {MODULE: source, "tests/test_old.py": new}
    assert bench.loop(change, {"tests/test_old.py": old}, stages=["proof"]).findings == []


def test_of_very_many_new_tests_those_that_name_the_change_are_examined(bench):
    many = "".join(f"def test_{n}():\n    assert {n} + 1\n" for n in range(250))
    verdict = bench.verify({**CENTS, "tests/test_all.py": many}, stages=["round"])
    assert fact(verdict, "sampled").text.startswith("230 new tests")
    assert fact(verdict, "new tests").state == "passed"
