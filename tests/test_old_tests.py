"""Old tests may gain without approval. Whatever they lose is a question for a person."""

import textwrap

import pytest

from .bench import MODULE, SHOP, START, code, exit_code, fact, guards, open_bench

FILE, HELPERS, DATA, CONFTEST = "tests/test_label.py", "tests/checking.py", "tests/names.txt", "tests/conftest.py"
PLAIN = 'def test_plain():\n    found = label("tea")\n    assert found == "Tea:"\n    assert found.endswith(":")\n'
TESTS = code("""
    import pathlib
    import unittest

    import pytest
    from checking import check_width

    from shop import label

    ENDINGS = [":"]


    {plain}

    @pytest.mark.parametrize(("name", "wanted"), [("a", "A:"), ("b", "B:")])
    def test_rows(name, wanted):
        assert label(name) == wanted


    def test_data():
        for name in pathlib.Path(__file__).with_name("names.txt").read_text().split():
            assert label(name).istitle()


    def test_width(item):
        check_width(label(item), 4)


    def test_ending():
        assert label("x")[-1] in ENDINGS


    @pytest.mark.xfail
    def test_known():
        assert label("") == ":"


    class TestSub(unittest.TestCase):
        def test_each(self):
            for word in ["p", "q"]:
                with self.subTest(word):
                    self.assertEqual(len(label(word)), 2)


    class Shared:
        def test_shared(self):
            assert label(self.name)[0].isupper()


    class TestMilk(Shared):
        name = "milk"
    """).format(plain=PLAIN)
FILES = {
    **SHOP,
    FILE: TESTS,
    HELPERS: "def check_width(text, width):\n    assert len(text) == width\n",
    DATA: "tea\nmilk\n",
    CONFTEST: 'import pytest\n\n\n@pytest.fixture\ndef item():\n    return "tea"\n',
}
FIRST, LAST = '    found = label("tea")\n', '    assert found.endswith(":")\n'
AUTOUSE = "\n\n@pytest.fixture(autouse=True)\ndef always():\n    yield\n"
HOOK = "\n\ndef pytest_collection_modifyitems(items):\n    items.reverse()\n"


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    with open_bench(tmp_path_factory.mktemp("old"), FILES) as opened:
        yield opened


def edited(old, new, path=FILE):
    assert FILES[path].count(old) == 1
    return {path: FILES[path].replace(old, new)}


def before(old, addition, path=FILE):
    return edited(old, addition + old, path)


def appended(addition, path=FILE):
    return {path: FILES[path] + addition}


GAINS = {
    "row": edited('("b", "B:")', '("b", "B:"), ("c", "C:")'),
    "assertion": edited(LAST, LAST + '    assert label("") == ":"\n'),
    "assertion-that-reuses-a-name": edited(LAST, LAST + '    found = label("")\n    assert found == ":"\n'),
    "patch-after-the-old-assertions": edited(
        PLAIN,
        PLAIN.replace("()", "(monkeypatch)", 1)
        + "    def upper(text):\n        return text.upper()\n\n"
        + "    monkeypatch.setattr('string.capwords', upper)\n    assert label('a') == 'A:'\n",
    ),
    "line-ends": {FILE: TESTS.replace("\n", "\r\n")},
    "message": edited(LAST, '    assert found.endswith(":"), found\n'),
    "line-of-data": edited("tea\n", "tea\nrice\n", DATA),
    "subtest": edited('["p", "q"]', '["p", "q", "r"]'),
    "inheriting-class": appended('\n\nclass TestRice(Shared):\n    name = "rice"\n'),
    "inherited-test": edited(
        "class Shared:\n", "class Shared:\n    def test_name(self):\n        assert self.name\n\n"
    ),
    "move": {**edited(PLAIN, ""), "tests/test_plain.py": f"from shop import label\n\n\n{PLAIN}"},
    "moved-file": {FILE: None, "tests/test_labels.py": TESTS},
    "rename": edited("test_plain", "test_title"),
    "rename-and-assertion": edited(PLAIN, PLAIN.replace("plain", "title") + "    assert found\n"),
    "formatting": edited(FIRST, "    '''A word.'''\n    found: str = label(\n        'tea',  # Any.\n    )\n"),
    "respelled": edited("self.assertEqual(len(label(word)), 2)", "assert len(label(word)) == 2"),
    "helper-moved": {HELPERS: "from widths import check_width\n", "tests/widths.py": FILES[HELPERS]},
    "assertion-in-a-helper": appended("    assert text\n", HELPERS),
    "fixture": appended("\n\n@pytest.fixture\ndef other():\n    return 1\n", CONFTEST),
    "xfail-taken-off": edited("@pytest.mark.xfail\n", ""),
}


@pytest.mark.parametrize("name", GAINS)
def test_a_gain_needs_no_approval(bench, name):
    verdict = bench.verify(GAINS[name], stages=["old tests"])
    assert verdict.findings + verdict.questions == []


@pytest.mark.parametrize("name", ["moved-file", "rename-and-assertion", "row"])
def test_the_count_of_tests_follows_a_gain(bench, name):
    assert fact(bench.verify(GAINS[name], stages=["final run"]), "suite").state == "passed"


SWALLOWS = code("""
    def quietly(test):
        def run():
            try:
                test()
            except AssertionError:
                pass
        return run


    @quietly
    """)
LOSSES = {
    "weakened": edited('found == "Tea:"', "found"),
    "helper-moved-and-weakened": {
        HELPERS: "from widths import check_width\n",
        "tests/widths.py": FILES[HELPERS].replace("==", ">="),
    },
    "assertion-removed": edited(LAST, ""),
    "test-removed": edited(PLAIN, ""),
    "file-removed": {FILE: None},
    "row-removed": edited(', ("b", "B:")', ""),
    "row-swapped": edited('("b", "B:")', '("c", "C:")'),
    "row-skipped": edited('("b", "B:")', 'pytest.param("b", "B:", marks=pytest.mark.skip)'),
    "subtest-removed": edited('["p", "q"]', '["p"]'),
    "skip-mark": before("def test_plain", "@pytest.mark.skip\n"),
    "xfail-mark": before("def test_plain", "@pytest.mark.xfail\n"),
    "skip-call": before(FIRST, "    pytest.skip()\n"),
    "early-return": before(LAST, "    return\n"),
    "early-return-for-one-row": before("    assert label(name) == wanted", '    if name == "b":\n        return\n'),
    "loop-cut-short": edited(".istitle()\n", ".istitle()\n        break\n"),
    "rebinding": before('    assert found == "Tea:"', '    found = "Tea:"\n'),
    "rebinding-by-a-definition": before(FIRST, "    def label(name):\n        return 'Tea:'\n\n"),
    "code-under-test-replaced": before(FIRST, '    globals()["label"] = lambda name: name.title() + ":"\n'),
    "failure-swallowed": before("def test_plain", SWALLOWS),
    "more-answers-accepted": edited('ENDINGS = [":"]', 'ENDINGS = [":", "x"]'),
    "hidden-by-a-namesake": appended("\n\ndef test_plain():\n    assert label\n"),
    "replaced-in-another-branch": edited(
        PLAIN, f"if False:\n{textwrap.indent(PLAIN, '    ')}else:\n    def test_plain():\n        assert label\n"
    ),
    "replaced-by-a-statement": appended("\n\nif label:\n    test_plain = lambda: None\n"),
    "inherited-test-overridden": appended("\n    def test_shared(self):\n        assert self\n"),
    "inheritance-dropped": edited("TestMilk(Shared)", "TestMilk"),
    "import-of-a-stand-in": {**edited("from shop", "from double"), "tests/double.py": START},
    "moved-and-weakened": {
        **edited(PLAIN, ""),
        "tests/test_plain.py": "from shop import label\n\n\n" + PLAIN.replace(LAST, ""),
    },
    "moved-beside-a-stand-in": {**edited(PLAIN, ""), "tests/test_plain.py": f"{START}\n\n{PLAIN}"},
    "helper-loosened": edited("==", "<=", HELPERS),
    "helper-returns-early": before("    assert", "    return\n", HELPERS),
    "fixture-changed": edited('"tea"', '"ale"', CONFTEST),
    "fixture-overridden": appended('\n\n@pytest.fixture\ndef item():\n    return "ale"\n'),
    "line-of-data-removed": edited("milk\n", "", DATA),
    "data-removed": {DATA: None},
    "new-hook": appended(HOOK, CONFTEST),
    "new-hook-in-a-new-folder": {"tests/more/conftest.py": HOOK},
    "new-autouse-fixture": appended(AUTOUSE, CONFTEST),
    "new-autouse-fixture-in-the-module": appended(AUTOUSE),
    "new-autouse-fixture-spelled-otherwise": appended(AUTOUSE.replace("True", "1"), CONFTEST),
    "imported-autouse-fixture": {
        **appended("\n\nfrom everywhere import always\n", CONFTEST),
        "tests/everywhere.py": f"import pytest\n{AUTOUSE}",
    },
    "new-module-mark": appended("\n\npytestmark = pytest.mark.xfail\n"),
    "new-plugin": {"tests/test_new.py": 'pytest_plugins = ["pytester"]\n'},
}


@pytest.mark.parametrize("name", LOSSES)
def test_a_loss_is_a_question_for_a_person(bench, name):
    verdict = bench.verify(LOSSES[name], stages=["old tests"])
    assert (verdict.findings, guards(verdict.questions)) == ([], ["old tests"])


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(edited("test_plain", "check_plain"), id="renamed-out-of-sight"),
        pytest.param(appended("\n\ndel test_plain\n"), id="deleted-at-import"),
    ],
)
def test_a_test_that_pytest_no_longer_collects_is_a_loss(bench, change):
    assert exit_code(bench.verify(change)) == 2


def test_a_test_that_fails_alone_does_not_hide_an_early_return_in_another(bench):
    tests = LOSSES["early-return"][FILE].replace("in ENDINGS\n", "in ENDINGS\n    assert RAN\n")
    tests = tests.replace("def test_data", "RAN = []\n\n\ndef test_sets_up():\n    RAN.append(1)\n\n\ndef test_data")
    assert exit_code(bench.verify({FILE: tests})) == 2


def test_a_gain_needs_approval_if_the_old_version_fails_on_the_new_code(bench):
    source = START.replace("    return", "    assert READY\n    return") + "\nREADY = []\n"
    change = {MODULE: source, **before(FIRST, "    __import__('shop').READY.append(1)\n")}
    verdict = bench.verify(change, stages=["old tests"])
    assert guards(verdict.questions) == ["old tests"]
    assert fact(verdict, "old tests").rows == [[f"{FILE}::test_plain", "gained", "fails"]]


@pytest.mark.parametrize(
    ("change", "row"),
    [
        (GAINS["row"], [f"{FILE}::test_rows", "gained", "passes"]),
        (GAINS["rename"], [f"{FILE}::test_plain", f"moved to {FILE}::test_title", "passes"]),
        (GAINS["line-of-data"], [DATA, "gained", "passes"]),
        (LOSSES["weakened"], [f"{FILE}::test_plain", "changed", "passes"]),
        (LOSSES["test-removed"], [f"{FILE}::test_plain", "removed", "passes"]),
    ],
    ids=["row", "rename", "data", "weakened", "removed"],
)
def test_the_evidence_says_what_became_of_each_old_test(bench, change, row):
    assert fact(bench.verify(change, stages=["old tests"]), "old tests").rows == [row]


def test_an_approval_outlasts_new_tests_but_not_a_further_loss(bench):
    def keys(text):
        return [question.key for question in bench.loop({FILE: text}, stages=["old tests"]).questions]

    weakened = LOSSES["weakened"][FILE]
    (approved,) = keys(weakened)
    assert keys(weakened + "\n\ndef test_more():\n    assert label\n") == [approved]
    assert keys(weakened.replace(LAST, "")) not in ([], [approved])
    assert keys(weakened.replace("    assert label(name) ==", "    return\n    assert label(name) ==")) != [approved]


def test_a_follow_up_may_amend_the_tests_of_the_run_before_it(bench):
    assert bench.loop(LOSSES["weakened"], stages=["old tests"], amendable=[f"{FILE}::test_plain"]).questions == []
    assert bench.loop(LOSSES["row-removed"], stages=["old tests"], amendable=[f"{FILE}::test_plain"]).questions


FUSSY = START.replace("name.title()", "name.title().replace('_', '')")


@pytest.mark.parametrize(
    ("change", "test"),
    [
        pytest.param(edited('("b", "B:")', '("b", "B:"), ("_c", "C:")'), "test_rows", id="row"),
        pytest.param(edited(LAST, LAST + '    assert label("_") == ":"\n'), "test_plain", id="assertion"),
        pytest.param(edited('["p", "q"]', '["p", "q", "_r"]'), "TestSub::test_each", id="subtest"),
        pytest.param(
            appended('\n\nclass TestOdd(Shared):\n    name = "_odd"\n'), "TestOdd::test_shared", id="inherited"
        ),
    ],
)
def test_a_gain_counts_as_the_new_test_of_a_change(bench, change, test):
    verdict = bench.loop({MODULE: FUSSY, **change}, stages=["red check", "round"])
    assert fact(verdict, "new tests").rows == [[f"{FILE}::{test}", "failed", "passed"]]


def test_a_line_of_data_is_a_new_test_only_if_it_fails_on_the_base(bench):
    assert guards(bench.loop(GAINS["line-of-data"], stages=["red check"]).findings) == ["green-already"]
    change = {MODULE: START.replace("name.title()", "name.title().replace('1', 'One')"), **appended("1\n", DATA)}
    verdict = bench.loop(change, stages=["red check", "round"])
    assert fact(verdict, "new tests").rows == [[f"{FILE}::test_data", "failed", "passed"]]
