"""What the judge demands of new tests, and the evidence that it gives about them."""

import pytest

from .bench import (
    BAD,
    GOOD,
    MODULE,
    NEW_FILE,
    NEW_TEST,
    OLD_FILE,
    START,
    code,
    exit_code,
    fact,
    guards,
    open_bench,
    shop_with,
)

CENTS = {MODULE: shop_with(GOOD), NEW_FILE: NEW_TEST}
CONTRACT = "R1: A plain price works.\nR2: Commas are ignored.\n"


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    with open_bench(tmp_path_factory.mktemp("guards")) as opened:
        yield opened


def one_test(*body):
    return "import pytest, shop\n\ndef test_it():\n" + "".join(f"    {line}\n" for line in body)


@pytest.mark.parametrize(
    ("tests", "words"),
    [
        pytest.param(one_test("assert 1"), "prove nothing", id="passes-already"),
        pytest.param(one_test("pytest.skip()"), "prove nothing", id="skips"),
        pytest.param(one_test("assert undefined"), "NameError", id="undefined-name"),
        pytest.param("def test_it(:\n", "SyntaxError", id="syntax"),
        pytest.param("def test_it(absent):\n    assert absent\n", "absent", id="unknown-fixture"),
        pytest.param("import absent\n" + one_test("assert 0"), "absent", id="unknown-package"),
        pytest.param("import shop\n", "no new tests", id="none"),
    ],
)
def test_tests_that_are_not_red_for_a_good_reason_go_back_to_the_tester(bench, tests, words):
    (finding,) = bench.loop({NEW_FILE: tests}, stages=["red check"]).findings
    assert finding.owner == "tester"
    assert words in finding.text


def test_a_file_that_only_fails_to_import_shows_nothing(bench):
    verdict = bench.loop({**CENTS, NEW_FILE: "from shop import cents\n"})
    assert [finding.owner for finding in verdict.findings] == ["tester"]


def test_a_test_that_hangs_on_the_base_is_red(bench):
    before = {MODULE: shop_with("__import__('time').sleep(600)")}
    change = {MODULE: shop_with(GOOD), NEW_FILE: one_test("assert shop.cents('1') == 100")}
    verdict = bench.loop(change, before, stages=["red check", "round"])
    assert fact(verdict, "new tests").rows == [[f"{NEW_FILE}::test_it", "failed", "passed"]]


def with_mark(mark):
    return {**CENTS, NEW_FILE: f"import pytest\n{NEW_TEST}\n@pytest.mark.{mark}\ndef test_other():\n    assert 0\n"}


def test_a_new_test_that_skipif_skips_here_is_listed(bench):
    verdict = bench.loop(with_mark("skipif(True, reason='elsewhere')"), stages=["round", "final run"])
    assert verdict.passed
    assert fact(verdict, "skipped here").text == f"{NEW_FILE}::test_other"


@pytest.mark.parametrize("mark", ["xfail", "skip"])
def test_a_new_test_that_is_switched_off_goes_back_to_the_tester(bench, mark):
    (finding,) = bench.loop(with_mark(mark), stages=["round"]).findings
    assert (finding.owner, finding.guard) == ("tester", "skipped")


def test_tests_that_are_all_skipped_show_nothing(bench):
    tests = f"import pytest\npytestmark = pytest.mark.skipif(True, reason='elsewhere')\n{NEW_TEST}"
    assert guards(bench.loop({**CENTS, NEW_FILE: tests}, stages=["round"]).findings) == ["red"]


def test_a_new_test_that_pytest_does_not_collect_is_noticed(bench):
    tests = NEW_TEST + "\nclass TestMore:\n    def __init__(self): ...\n\n    def test_more(self):\n        assert 0\n"
    (finding,) = bench.loop({**CENTS, NEW_FILE: tests}, stages=["round"]).findings
    assert finding.tests == [f"{NEW_FILE}::TestMore::test_more"]


def test_a_failure_goes_to_the_coder_with_its_values(bench):
    (finding,) = bench.loop({**CENTS, MODULE: shop_with(BAD)}).findings
    assert (finding.owner, finding.tests) == ("coder", [f"{NEW_FILE}::test_thousands"])
    assert "20050 == 120050" in finding.text


def test_a_missing_package_is_named(bench):
    (finding,) = bench.loop({**CENTS, MODULE: shop_with("import pricelib", GOOD)}).findings
    assert (finding.guard, finding.cause) == ("missing", "pricelib")


@pytest.mark.parametrize(
    "claims",
    ["R1: test_plain", "R1: test_plain\nR2: test_imagined", "R1: test_plain\nR2: test_other"],
    ids=["unnamed", "does-not-exist", "skipped"],
)
def test_a_requirement_needs_a_test_that_ran(bench, claims):
    change = with_mark("skipif(True, reason='elsewhere')")
    (finding,) = bench.loop(change, stages=["round"], contract=CONTRACT, claims=claims).findings
    assert (finding.owner, finding.guard) == ("tester", "requirements")
    assert "R2" in finding.text
    assert "R1" not in finding.text


def test_an_old_test_may_cover_a_requirement_and_a_reason_may_excuse_one(bench):
    verdict = bench.loop(CENTS, stages=["round"], contract=CONTRACT, claims="R1: test_label\nR2: none, needs a till")
    assert verdict.passed
    assert verdict.untested == ["R2: Commas are ignored. (needs a till)"]
    assert fact(verdict, "requirements").rows[0] == ["R1: A plain price works.", f"{OLD_FILE}::test_label"]


SPARE = "def spare():\n    return 1\n"
TILL = "class Till:\n    def open(self): ...\n    def close(self): ...\n"
DOOR = "class Door:\n    def close(self): ...\n"
UNCLOSED = TILL.replace("    def close(self): ...\n", "")


@pytest.mark.parametrize(
    ("change", "spec", "removed"),
    [
        pytest.param({"till.py": TILL}, "Tidy up.", "till.py: spare", id="dropped"),
        pytest.param({"till.py": TILL}, "Remove spare.", "", id="named"),
        pytest.param({"till.py": TILL, "other.py": SPARE}, "Tidy up.", "", id="moved"),
        pytest.param({"till.py": SPARE}, "Remove Till.", "", id="with-its-named-class"),
        pytest.param({"till.py": SPARE + UNCLOSED}, "Speed up Till.open.", "till.py: Till.close", id="class-stays"),
        pytest.param({"door.py": DOOR, "till.py": SPARE + UNCLOSED}, "Tidy up.", "", id="moved-method"),
    ],
)
def test_a_definition_that_vanishes_unasked_is_advice_to_the_coder(bench, change, spec, removed):
    verdict = bench.loop(change, {"till.py": SPARE + TILL}, stages=["round"], spec=spec, needs_tests=False)
    assert verdict.passed
    assert [each.text for each in verdict.facts if each.label == "removed"] == ([removed] if removed else [])
    assert guards(verdict.advice) == (["removed"] if removed else [])


def test_a_namesake_in_another_class_does_not_hide_a_dropped_method(bench):
    verdict = bench.verify({"till.py": DOOR + UNCLOSED}, {"till.py": DOOR + TILL}, stages=["round"])
    assert fact(verdict, "removed").text == "till.py: Till.close"


@pytest.mark.parametrize(
    ("source", "body"),
    [
        pytest.param(shop_with(GOOD), "shop.cents('1')", id="only-calls"),
        pytest.param(shop_with(GOOD), "assert shop.cents", id="never-calls"),
        pytest.param(shop_with("yield price"), "list(shop.cents('1'))", id="generator"),
        pytest.param(
            START + "\n\nasync def cents(price):\n    yield price\n",
            "assert shop.cents('1').__aiter__()",
            id="async-generator",
        ),
    ],
)
def test_tests_that_pass_on_emptied_code_go_back_to_the_tester(bench, source, body):
    (finding,) = bench.loop({MODULE: source, NEW_FILE: one_test(body)}, stages=["proof"]).findings
    assert (finding.owner, finding.guard) == ("tester", "emptied")


def test_the_evidence_on_emptied_code_names_only_what_the_tests_call(bench):
    verdict = bench.loop({**CENTS, MODULE: shop_with(GOOD) + SPARE}, stages=["proof"])
    assert "cents" in fact(verdict, "emptied code").text
    assert "spare" not in fact(verdict, "emptied code").text
    assert verdict.unshown == ["shop.py: spare"]


@pytest.mark.parametrize(
    ("tests", "guard"),
    [
        pytest.param(None, "red", id="no-tests"),
        pytest.param(one_test("assert shop.label('') == ':'"), "red", id="green-on-the-base"),
        pytest.param(one_test("shop.cents('1')"), "emptied", id="asserts-nothing"),
        pytest.param(
            f"{NEW_TEST}    seen.append(1)\n\nseen = []\n\ndef test_last():\n    assert seen\n", "order", id="order"
        ),
    ],
)
def test_verify_refutes_weak_tests_only_if_tests_are_required(bench, tests, guard):
    change, stages = {**CENTS, NEW_FILE: tests}, ["round", "proof"]
    assert bench.verify(change, stages=stages).passed
    assert guards(bench.verify(change, stages=stages, needs_tests=True).findings) == [guard]


def test_required_tests_are_not_asked_of_a_change_to_the_docs(bench):
    assert bench.verify({"docs/conf.py": "project = 'shop'\n"}, stages=["round", "proof"], needs_tests=True).passed


def test_mutants_and_lines_that_no_test_runs_are_listed_and_block_nothing(bench):
    source = shop_with("if len(price) > 20:", "    raise ValueError(price)", GOOD)
    verdict = bench.loop({**CENTS, MODULE: source}, stages=["proof"])
    survivors = "\n".join(mutant.description for mutant in verdict.survivors)
    assert verdict.passed
    assert verdict.unshown == ["shop.py: cents, line 10"]
    assert "`20` became `21`" in survivors
    assert "`100` became" not in survivors


def test_nothing_is_said_of_mutants_when_none_was_made(bench):
    verdict = bench.loop({MODULE: START + "VAT = 19\n", NEW_FILE: one_test("assert shop.VAT == 19")}, stages=["proof"])
    assert verdict.passed
    assert "mutants" not in [each.label for each in verdict.facts]


def test_guards_that_saw_no_test_of_the_change_could_not_tell(bench):
    verdict = bench.verify({"tax.py": SPARE}, stages=["round", "proof"])
    assert fact(verdict, "new tests").state == fact(verdict, "values").state == "could not tell"
    assert "passed" not in [each.state for each in verdict.facts]


def test_the_red_check_could_not_tell_if_tests_were_only_removed(bench):
    assert fact(bench.loop({OLD_FILE: None}, stages=["red check"]), "red check").state == "could not tell"


def test_a_base_on_which_pytest_cannot_start_needs_a_person(bench):
    before = {"conftest.py": "import till\n"}
    verdict = bench.verify({"till.py": ""}, before)
    assert (exit_code(verdict), fact(verdict, "suite").state) == (2, "could not tell")


def test_a_suite_without_tests_does_not_pass(bench):
    verdict = bench.verify({MODULE: shop_with(GOOD)}, {OLD_FILE: None})
    assert guards(verdict.findings) == ["no-tests"]


def test_old_tests_that_could_not_be_tried_are_not_said_to_hold(bench):
    skips = code("""
        import pytest, shop

        def test_old():
            if hasattr(shop, "cents"):
                pytest.skip()
            assert shop.label("a") == "A:"
        """)
    change = {MODULE: shop_with(GOOD), OLD_FILE: skips + "    assert shop.cents\n"}
    verdict = bench.verify(change, {OLD_FILE: skips}, stages=["old tests"])
    assert fact(verdict, "old tests").state != "passed"


def test_a_failed_check_goes_to_the_owner_of_the_file_that_it_names(tmp_path):
    with open_bench(tmp_path, checks=[["sh", "-c", "! grep -rl --include=*.py TODO ."]]) as bench:
        assert fact(bench.loop(CENTS, stages=["checks"]), "checks").state == "passed"
        for path, owner in ((MODULE, "coder"), (NEW_FILE, "tester")):
            (finding,) = bench.loop({**CENTS, path: CENTS[path] + "# TODO\n"}, stages=["checks"]).findings
            assert (finding.owner, finding.guard) == (owner, "checks")
