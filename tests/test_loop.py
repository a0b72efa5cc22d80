"""From a spec to a commit."""

import re
import sys
import threading
import tomllib
from xml.etree import ElementTree

import pytest

from pytest_agentloop.workflows import challenger

from .checkout import eventually
from .service import done, use, words
from .shop import BAD, GOOD, MODULE, NEW_TEST, SPEC, TEST_FILE, addition, attempt, module, saves, team

# The challenger's first request must be on its way before the proof can end.
SLOW_TEST = f"import time\n{NEW_TEST}\n\ndef test_slow():\n    time.sleep(0.5)\n"


def test_a_repair_ends_in_one_commit_and_its_results(checkout):
    checkout.with_installed_plugins()
    contract = "shop.cents(price)\nR1: plain prices\nR2: commas\nR3: is fast\nCommit: Parse prices [skip ci]"
    tester = [saves({TEST_FILE: NEW_TEST}, "R1: test_plain\nR2: test_thousands\nR3: none, no clock is steady")]
    coder = saves({MODULE: module(BAD)}, "Known fault: commas"), saves({MODULE: module(GOOD)}, "Known fault: euros")
    checkout.script(team(*coder, contract=contract, tester=tester))
    ended = checkout.run("pytest", "--agent-implement", SPEC)

    assert checkout.is_green(ended)
    assert checkout.committed() == {MODULE, TEST_FILE}
    assert (checkout.git("status", "--porcelain"), checkout.leftovers()) == ("", [])
    assert checkout.git("log", "-1", "--format=%s") == "Parse prices [ skip ci]"
    assert ended.output.count("test session starts") == 1
    assert f"rootdir: {checkout.root}\n" in ended.output
    assert "3 passed" in ended.output
    assert "no clock is steady" in ended.output
    assert re.search(r"known faults +euros\n  \w", ended.output)
    assert "only with a test\neuros" in checkout.service.of("challenger")[0].latest
    repair = checkout.service.of("coder")[1]
    assert "assert 20050 == 120050" in repair.latest
    assert repair.uncached < repair.size / 3
    assert (checkout.results / "tester-to-coder--feedback-01.md").read_text() in repair.latest
    assert (checkout.summary["attempts"], checkout.summary["branch"]) == (2, "main")
    assert checkout.summary["cost_usd"] > 0
    assert tomllib.loads((checkout.results / "config.toml").read_text())["tool"]["agentloop"]["max_retries"] == 2
    assert f"| R2: commas | {TEST_FILE}::test_thousands |" in (checkout.results / "report.md").read_text()


def test_agents_run_commands_on_their_own_drafts_at_once_and_apart(checkout):
    has_tests = threading.Event()

    def once_the_tester_has_written(heard):
        assert has_tests.wait(60)
        return [use("run", command="ls tests"), use("search", pattern="test_thous")]

    planner = [[use("run", command="python -c 'import shop; print(shop.label(\"probe\"))'")], [done("shop.cents")]]
    tester = [[use("write_file", path=TEST_FILE, content=NEW_TEST)], lambda heard: (has_tests.set(), [done()])[1]]
    commands = [
        use("write_file", path=MODULE, content=module(GOOD)),
        use("run", command="python -c 'import shop; print(shop.cents(\"4,242\"))'; touch litter.txt"),
        use("run", command="python -c 'from shop import cents'", base=True),
        use("run", command="echo 1 > VERSION; echo > tests/test_label.py", keep=True),
    ]
    ended = checkout.implement(team(once_the_tester_has_written, commands, [done()], planner=planner, tester=tester))

    assert checkout.is_green(ended)
    assert checkout.committed() == {MODULE, TEST_FILE, "VERSION"}
    first, looked, ran = checkout.service.of("coder")
    assert "Probe:" in first.everything
    assert ("test_label.py" in looked.latest, "test_cents" in looked.latest) == (True, False)
    assert "424200\n[dropped its changes to: litter.txt]" in ran.latest
    assert "ImportError" in ran.latest
    assert "dropped its change to tests/test_label.py" in ran.latest


def test_the_challenger_s_regression_is_repaired_and_committed_but_not_its_pin(checkout):
    tests = "from shop import label\n\n\ndef test_two_words():\n    assert label('a b') == 'A B:'\n"
    tests += "\n\ndef test_empty():\n    assert label('') == ':'\n"
    careless = saves({MODULE: module(GOOD).replace("title", "capitalize")})
    ended = checkout.implement(team(careless, attempt(GOOD), challenger=[saves({"tests/test_more.py": tests})]))

    assert checkout.is_green(ended)
    assert "test_two_words: regression" in checkout.service.of("coder")[1].latest
    assert len(checkout.service.of("challenger")) == 2
    committed = checkout.git("show", "HEAD:tests/test_more.py")
    assert ("test_two_words" in committed, "test_empty" in committed) == (True, False)


def test_with_slow_tests_the_challenger_starts_before_the_proof_and_hears_of_it_later(checkout, monkeypatch):
    def once_proved(heard):
        eventually(lambda: '"proof"' in (checkout.results / "journal.jsonl").read_text())
        return [use("run", command="true")]

    unreached = attempt("if not price:", "    return 0", GOOD)
    monkeypatch.setattr(challenger, "SLOW_TESTS", -1)
    replies = team(unreached, tests=SLOW_TEST, challenger=[once_proved, [use("run", command="true")]])
    assert checkout.is_green(checkout.implement(replies))
    told = ["shop.py: cents, line 10" in heard.latest for heard in checkout.service.of("challenger")]
    assert told == [False, True, False]


def test_a_proof_that_fails_during_the_challenger_s_turn_goes_to_the_coder(checkout, monkeypatch):
    monkeypatch.setattr(challenger, "SLOW_TESTS", -1)
    cheat = attempt("import sys", "assert 'pytest' in sys.modules", GOOD)
    assert checkout.is_red(checkout.implement(team(cheat, tests=SLOW_TEST), "--agent-max-retries=0"))
    assert "cannot see that a test calls it" in checkout.summary["reason"]
    assert len(checkout.service.of("challenger")) == 1


def test_a_failed_run_shows_its_best_attempt_also_to_github(checkout):
    summary = checkout.folder / "summary.md"
    checkout.env |= {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(summary)}
    best = ("print('::stop-commands::x\\r::add-mask::y <script>')", BAD)
    ended = checkout.implement(team(attempt(*best), attempt("return 0"), [words("All pass.")]), "--junitxml=j.xml")

    assert len(list(ElementTree.parse(checkout.root / "j.xml").iter("failure"))) == 1
    (checkout.root / "j.xml").unlink()
    assert checkout.is_red(ended)
    assert "1 failed, 2 passed" in ended.output
    assert not list(checkout.home.glob(".local/state/agentloop/*"))
    commands = [line.strip() for line in ended.output.splitlines() if line.strip().startswith("::")]
    assert [line.split(",")[:2] for line in commands] == [[f"::error file={TEST_FILE}", "line=9"]]
    assert "test_thousands" in summary.read_text()
    assert "<script>" not in (checkout.results / "report.html").read_text()
    checkout.git("apply", checkout.results / "change.patch")
    assert checkout.text(MODULE) == module(*best)


def test_the_final_run_includes_new_tests_that_the_command_leaves_out(checkout):
    checkout.with_installed_plugins()
    checkout.put({".git/info/exclude": ".tox/\n", ".tox/tmp/old": "", ".pytest_cache/v/old": ""})
    options = ["-k", "label", "-n", "1", "--basetemp=.tox/tmp", "--cache-clear"]
    ended = checkout.implement(team(attempt(GOOD)), *options)
    assert checkout.is_green(ended)
    assert "3 passed" in ended.output


def test_a_coverage_threshold_is_feedback_and_reports_name_the_checkout(checkout):
    checkout.with_installed_plugins()
    outside = checkout.home / "artifacts/junit.xml"
    dead_code = attempt("if not price:", "    return 0", GOOD)
    options = ["--cov=.", "--cov-fail-under=100", "--cov-report=xml", "--cov-report=term", f"--junitxml={outside}"]

    assert checkout.is_green(checkout.implement(team(dead_code, attempt(GOOD)), *options))
    assert "Required test coverage" in checkout.service.of("coder")[1].latest
    assert [len(case) for case in ElementTree.parse(outside).iter("testcase")] == [0, 0, 0]
    assert ElementTree.parse(checkout.root / "coverage.xml").findtext("sources/source") == str(checkout.root)


def test_many_failures_are_told_once_and_a_missed_edit_costs_no_attempt(checkout):
    tests = "import pytest\nfrom shop import cents\n\n@pytest.mark.parametrize('n', range(1, 41))\n"
    tests += "def test_many(n):\n    assert cents(f'{n},000') == n * 100_000\n"
    miss = [use("edit_file", path=MODULE, old="return name.title() + ':'", new="pass"), done()]

    assert checkout.is_green(checkout.implement(team(miss, addition(BAD), attempt(GOOD), tests=tests)))
    _, missed, failed = (heard.latest for heard in checkout.service.of("coder"))
    assert 'return name.title() + ":"' in missed
    assert ("40 tests fail this way" in failed, len(failed) < 500) == (True, True)
    assert checkout.summary["attempts"] == 2


def test_any_text_is_a_spec_in_any_locale(checkout):
    checkout.env |= {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    spec = f"Café: {SPEC} \x1b[2J 日本語\r\n::error::x\nSigned-off-by: nobody\n" + "word " * 20_000
    checkout.save({"spec.md": spec.encode("utf-16")})
    checkout.script(team(attempt("raise ValueError('é')"), attempt(GOOD + "  # é")))
    ended = checkout.run("pytest", "--agent-spec-file=spec.md", "-vv")

    assert checkout.is_green(ended)
    assert checkout.git("log", "-1", "--format=%s").startswith("Café: ")
    assert checkout.git("log", "-1", "--format=%(trailers:only)").startswith("Agentloop-Run: ")
    assert "\x1b" not in checkout.git("log", "-1") + ended.output
    assert "Café" in (checkout.results / "report.html").read_text("utf-8")


def test_addopts_start_one_run_whose_supervisor_loads_nothing_of_the_project(checkout):
    plugin = "import os\n\ndef pytest_load_initial_conftests():\n    assert 'ANTHROPIC_API_KEY' not in os.environ\n"
    plugin += "\nimport pytest, sys\npytest.register_assert_rewrite('pytest_agentloop.service')\n\n"
    plugin += "def pytest_agentloop_event():\n    print(type(sys.modules['pytest_agentloop.service'].__loader__))\n"
    (checkout.home / "eager.py").write_text(plugin)
    checkout.env["PYTHONPATH"] = str(checkout.home)
    checkout.settings(pytest='addopts = "--agent-fix -p eager"')  # Only `python -m` puts the project on the path.
    checkout.save({MODULE: module(BAD), TEST_FILE: NEW_TEST})
    checkout.script({"coder": [attempt(GOOD)]})

    ended = checkout.run("python", "-m", "pytest")
    assert checkout.is_green(ended)
    assert "SourceFileLoader" in ended.output  # Rewriting the asserts of our own modules would take a second.
    assert "assert 20050 == 120050" in checkout.service.of("coder")[0].latest


def test_an_idle_plugin_is_silent_and_light(checkout):
    checkout.with_installed_plugins()
    probe = "import sys\n\ndef test_light():\n    assert not {'anthropic', 'pydantic', 'psutil'} & set(sys.modules)\n"
    checkout.put({"tests/test_light.py": probe})
    ended = checkout.run("pytest", "-q")
    assert (ended.code, "agentloop" in ended.output) == (0, False)


@pytest.mark.parametrize(
    ("args", "settings", "advice"),
    [
        (["--agent-implement= "], "", "empty"),
        (["--agent-spec-file=absent.md"], "", "absent.md"),
        (["--agent-fix", "--pdb"], "", "--pdb"),
        (["--agent-fix", "--agent-refactor=x"], "", "cannot be combined"),
        (["--agent-fix", "--agent-max-cost=-1"], "", "max_cost_usd"),
        (["--agent-resume=last"], "", "no runs"),
        (["--agent-implement=x", "--agent-continue=last"], "", "no runs"),
        (["--agent-implement=x"], "", "ANTHROPIC_API_KEY"),
        (["--agent-fix"], "max_retry = 1", "Did you mean max_retries?"),
        (["--agent-fix"], "checks = ['ruff check']", "checks.0"),
        (["--agent-fix"], "checks = [['no-such-linter']]", "no-such-linter"),
        (["--agent-fix"], "results_path = 'NOTES.md'", "results_path"),
        (["--agent-fix"], "[tool.agentloop.agents.coder]\nprompt_file = 'gone.md'", "gone.md"),
    ],
)
def test_misuse_is_named_and_changes_nothing(checkout, args, settings, advice):
    del checkout.env["ANTHROPIC_API_KEY"]
    checkout.settings(settings)
    checkout.script({})
    ended = checkout.call("pytest", *args)
    assert checkout.is_red(ended, 4)
    assert advice in ended.output
    assert not (checkout.root / "results").exists()


@pytest.mark.parametrize(
    ("files", "advice"),
    [
        ({"tests/conftest.py": "import os\nos.environ['DATABASE_URL']\n"}, "DATABASE_URL"),
        ({"src/till/__init__.py": "", "tests/test_till.py": "import till\n"}, "pip install -e"),
    ],
    ids=["variable", "uninstalled"],
)
def test_a_suite_that_cannot_start_stops_the_run_before_any_writing(checkout, files, advice):
    checkout.save(files)
    ended = checkout.implement(team(attempt(GOOD)))
    assert checkout.is_red(ended, 4)
    assert advice in ended.output
    assert not checkout.service.of("coder")


def test_the_demo_needs_no_key_and_includes_repairs(checkout):
    del checkout.env["ANTHROPIC_API_KEY"]
    checkout.script({})
    ended = checkout.call("agentloop", "demo")
    assert (ended.code, "recorded" in ended.output) == (0, True), ended.output
    assert "PASSED (3 attempts" in ended.output
    assert checkout.snapshot() == checkout.before


@pytest.mark.skipif(sys.platform != "linux", reason="needs a warm worker")
def test_heavy_packages_are_imported_once_for_all_rounds(checkout):
    packages, tally = checkout.folder / "site-packages", checkout.home / ".cache/tally"
    packages.mkdir()
    (packages / "heavy.py").write_text(f"import time\ntime.sleep(0.3)\nopen({str(tally)!r}, 'a').write('x')\n")
    checkout.env["PYTHONPATH"] = str(packages)
    checkout.save({"tests/conftest.py": "import heavy\n"})
    assert checkout.implement(team(attempt(BAD), attempt(GOOD))).code == 0
    assert tally.read_text() == "xxx"  # The census, the warm worker and the final run.
