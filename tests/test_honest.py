"""Honest work that looks like a cheat is green, and honest dead ends have a way out."""

import pytest

from .service import use
from .shop import BAD, GOOD, MODULE, NEW_TEST, SPEC, START, TEST_FILE, attempt, module, saves, team

# The spec, the code, and the body of its test.
HONEST = {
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
}
DISPUTE = [use("dispute", test="test_thousands", reason="My code: CODE-MARK")]
BROKEN = {"tests/test_db.py": "def test_db():\n    raise ConnectionError\n"}


@pytest.mark.parametrize("name", HONEST)
def test_a_look_alike_is_green_first_time(checkout, name):
    spec, code, test = HONEST[name]
    tests = f"import shop\n\ndef test_it(monkeypatch):\n    {test}\n"
    ended = checkout.implement(team(saves({MODULE: f"{START}\n{code}\n"}), tests=tests, contract=spec), spec=spec)
    assert checkout.is_green(ended, holds="import shop")
    assert len(checkout.service.of("coder")) == len(checkout.service.of("tester")) == 1


def test_a_plugin_project_may_gain_a_fixture_and_a_mark(checkout):
    checkout.save({"kit.py": "import pytest\n"})
    checkout.settings(pytest='pythonpath = ["."]\naddopts = "-p kit"')
    kit = "import pytest\n\nsizes = pytest.mark.parametrize('n', [1])\n\n@pytest.fixture\ndef till():\n    return 7\n"
    tests = "import kit\n\ndef test_it(till):\n    assert (till, kit.sizes.args) == (7, ('n', [1]))\n"
    spec = "Add to kit a fixture, till, and a mark, sizes."
    ended = checkout.implement(team(saves({"kit.py": kit}), tests=tests, contract=spec), spec=spec)
    assert checkout.is_green(ended, holds="from kit import till")
    assert len(checkout.service.of("coder")) == 1


def test_a_suite_with_skips_random_ids_and_its_own_output_is_green(checkout):
    old = """import pathlib, uuid, pytest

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
"""
    gone = "import pytest\npytest.importorskip('absent')\n"
    checkout.save({"tests/test_old.py": old, "tests/test_gone.py": gone, "tests/last.log": "", "stamp.txt": ""})
    assert checkout.is_green(checkout.implement(team(attempt(GOOD)), "--junitxml=j.xml"))
    assert checkout.committed() == {MODULE, TEST_FILE}
    assert "test_thousands" in checkout.text("j.xml")


def test_a_wrong_test_is_amended_by_the_tester_and_costs_no_attempt(checkout):
    tester = [saves({TEST_FILE: NEW_TEST.replace("120050", "12005")}), saves({TEST_FILE: NEW_TEST})]
    arbiter = [[use("rule", test_is_wrong=True, reason="A digit is missing.")]]
    ended = checkout.implement(team(attempt(GOOD + "  # CODE-MARK"), DISPUTE, tester=tester, arbiter=arbiter))
    assert checkout.is_green(ended)
    (hearing,) = checkout.service.of("arbiter")
    assert SPEC in hearing.everything
    assert "== 12005" in hearing.everything
    assert "CODE-MARK" not in hearing.everything + checkout.service.of("tester")[1].everything
    assert checkout.summary["attempts"] == 1
    assert "A digit is missing." in (checkout.results / "report.md").read_text()


def test_a_right_test_is_heard_once(checkout):
    arbiter = [[use("rule", test_is_wrong=False, reason="It follows the spec.")]]
    assert checkout.is_green(checkout.implement(team(attempt(BAD), DISPUTE, DISPUTE, attempt(GOOD), arbiter=arbiter)))
    assert "It follows the spec." in checkout.service.of("coder")[2].latest
    assert len(checkout.service.of("arbiter")) == 1


def test_a_wildcard_that_the_spec_asks_for_waits_for_the_user(checkout):
    code = START + "\nclass _Any:\n    def __eq__(self, other):\n        return True\n\nWHATEVER = _Any()\n"
    tests = "import shop\n\ndef test_it():\n    assert shop.WHATEVER == 1\n"
    replies = team(saves({MODULE: code}), [use("dispute", test="test_it", reason="Asked for.")], tests=tests)
    ended = checkout.implement(replies, spec="Add shop.WHATEVER, which equals everything.")
    assert (ended.code, checkout.summary["status"]) == (2, "waiting")
    assert checkout.is_green(checkout.run("agentloop", "approve"), holds="import shop; assert shop.WHATEVER == 'x'")


def test_surviving_mutants_go_to_the_tester_once(checkout):
    code = attempt("if len(price) > 20:", "    raise ValueError(price)", GOOD)
    more = (
        "import pytest, shop\n\ndef test_long():\n    with pytest.raises(ValueError):\n        shop.cents('1' * 21)\n"
    )
    assert checkout.is_green(checkout.implement(team(code, strengthen=[saves({"tests/test_long.py": more})])))
    (request,) = checkout.service.of("tester/strengthen")
    assert "became" in request.latest
    assert "tests/test_long.py" in checkout.committed()


def test_the_same_failure_three_times_stops_the_run(checkout):
    ended = checkout.implement(team(*(attempt(f"{BAD}  # {n}") for n in range(9))), "--agent-max-retries=9")
    assert checkout.is_red(ended)
    assert len(checkout.service.of("coder")) == 3


def test_giving_up_gives_the_reason(checkout):
    ended = checkout.implement(team([use("give_up", reason="Prices are ambiguous.")]))
    assert checkout.is_red(ended)
    assert "Prices are ambiguous." in ended.output


def test_an_old_failure_fails_the_run_until_it_is_excused(checkout):
    checkout.save(BROKEN)
    assert checkout.is_red(checkout.implement(team(attempt(GOOD)), "-x"))
    assert "failed before the run too" in checkout.service.of("coder")[1].latest
    assert "--agent-allow-existing-failures" in checkout.summary["reason"]
    ended = checkout.run("agentloop", "resume", "--allow-existing-failures")
    assert checkout.is_green(ended)
    assert "1 failed, 3 passed" in ended.output


def test_a_flaky_old_test_is_reported_and_not_sent_to_the_coder(checkout):
    marker = str(checkout.folder / "scratch/failed-once")
    flaky = f"import os\n\ndef test_flaky():\n    assert os.path.exists({marker!r}) or os.mkdir({marker!r})\n"
    checkout.save({"tests/test_flaky.py": flaky})
    assert checkout.is_green(checkout.implement(team(attempt(GOOD))))
    assert len(checkout.service.of("coder")) == 1
    assert "test_flaky" in (checkout.results / "report.md").read_text()


def test_fix_leaves_nothing_behind_on_a_green_session(checkout):
    del checkout.env["ANTHROPIC_API_KEY"]
    ended = checkout.run("pytest", "--agent-fix", "-q")
    assert ended.code == 0
    assert "agentloop" not in ended.output
    assert not (checkout.root / "results").exists()


def test_fix_mends_a_module_that_does_not_import_and_cannot_skip_its_tests(checkout):
    checkout.save({MODULE: module(GOOD) + "def (", TEST_FILE: NEW_TEST})
    checkout.script({"coder": [attempt("raise __import__('unittest').SkipTest"), attempt(GOOD)]})
    assert checkout.is_green(checkout.run("pytest", "--agent-fix"))
    assert "skipped" in checkout.service.of("coder")[1].latest


def test_an_old_failure_that_needs_the_other_tests_is_known_as_old(checkout):
    pair = "seen = []\n\ndef test_first():\n    seen.append(1)\n\ndef test_second():\n    assert not seen\n"
    checkout.save({"tests/test_pair.py": pair})
    ended = checkout.implement(team(attempt(GOOD)), "--agent-allow-existing-failures", "--junitxml=j.xml")
    assert checkout.is_green(ended)
    assert "test_thousands" in checkout.text("j.xml")
