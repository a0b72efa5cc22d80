"""From a spec to a commit."""

import sys
import threading
import tomllib
from xml.etree import ElementTree

import pytest

from .service import done, use, words
from .shop import BAD, GOOD, MODULE, NEW_TEST, SPEC, TEST_FILE, addition, attempt, module, saves, team


def test_a_repair_ends_in_one_commit_and_its_results(checkout):
    contract = "shop.cents(price)\nR1: plain prices\nR2: commas\nR3: no sign\nCommit: Parse prices [skip ci]"
    tester = [saves({TEST_FILE: NEW_TEST}, "R1: test_plain\nR2: test_thousands")]
    ended = checkout.implement(team(attempt(BAD), attempt(GOOD), contract=contract, tester=tester))

    assert checkout.is_green(ended)
    assert checkout.committed() == {MODULE, TEST_FILE}
    assert checkout.git("status", "--porcelain") == ""
    assert checkout.git("log", "-1", "--format=%s") == "Parse prices [ skip ci]"
    assert ended.output.count("test session starts") == 1
    assert "3 passed" in ended.output
    repair = checkout.service.of("coder")[1]
    assert "assert 20050 == 120050" in repair.latest
    assert repair.uncached < repair.size / 3
    assert (checkout.results / "tester-to-coder--feedback-01.md").read_text() in repair.latest
    assert (checkout.summary["attempts"], checkout.summary["cost_usd"] > 0) == (2, True)
    assert tomllib.loads((checkout.results / "config.toml").read_text())["tool"]["agentloop"]["max_retries"] == 2
    report = (checkout.results / "report.md").read_text()
    assert f"| R2: commas | {TEST_FILE}::test_thousands |" in report
    assert "| R3: no sign | none named |" in report
    assert "3 passed" in checkout.run("pytest", ".", "--doctest-glob=*.md").output


def test_the_first_drafts_are_written_at_once_and_apart(checkout):
    together = threading.Barrier(2, timeout=30)
    tester = [lambda heard: (together.wait(), saves({TEST_FILE: NEW_TEST}))[1]]
    look = [lambda heard: (together.wait(), threading.Event().wait(0.5), [use("search", pattern="test_thous")])[2]]
    assert checkout.is_green(checkout.implement(team(*look, attempt(GOOD), tester=tester)))
    assert "No matches" in checkout.service.of("coder")[1].latest


def test_a_failed_run_shows_and_keeps_its_best_attempt(checkout):
    ended = checkout.implement(team(attempt(BAD), attempt("return 0"), [words("All tests pass.")]), "--junitxml=j.xml")
    assert len(list(ElementTree.parse(checkout.root / "j.xml").iter("failure"))) == 1
    (checkout.root / "j.xml").unlink()
    assert checkout.is_red(ended)
    assert "1 failed, 2 passed" in ended.output
    checkout.git("apply", checkout.results / "change.patch")
    assert checkout.text(MODULE) == module(BAD)


@pytest.mark.parametrize(
    "args",
    [["-k", "label", "-n", "2"], ["tests/test_label.py::test_label"], ["-m", "slow", "--tx", "popen", "--dist=load"]],
    ids=["keyword", "node", "marker"],
)
def test_the_final_run_includes_new_tests_that_the_command_leaves_out(checkout, args):
    ended = checkout.implement(team(attempt(GOOD)), *args)
    assert checkout.is_green(ended)
    assert ("2 passed" if "slow" in args else "3 passed") in ended.output


def test_a_coverage_threshold_is_feedback(checkout):
    outside = checkout.home / "artifacts/junit.xml"
    dead_code = attempt("if not price:", "    return 0", GOOD)
    options = ["--cov=shop", "--cov-fail-under=100", "--cov-append", f"--junitxml={outside}"]
    assert checkout.is_green(checkout.implement(team(dead_code, attempt(GOOD)), *options))
    assert "Required test coverage" in checkout.service.of("coder")[1].latest
    assert [len(case) for case in ElementTree.parse(outside).iter("testcase")] == [0, 0, 0]


def test_many_failures_with_one_cause_are_told_once(checkout):
    tests = "import pytest\nfrom shop import cents\n\n@pytest.mark.parametrize('n', range(1, 301))\n"
    tests += "def test_many(n):\n    assert cents(f'{n},000') == n * 100_000\n"
    assert checkout.is_green(checkout.implement(team(attempt(BAD), attempt(GOOD), tests=tests)))
    feedback = checkout.service.of("coder")[1].latest
    assert "300 tests fail this way" in feedback
    assert len(feedback) < 500


def test_a_missed_edit_shows_the_closest_text_and_costs_no_attempt(checkout):
    miss = [use("edit_file", path=MODULE, old="return name.title() + ':'", new="pass"), done()]
    assert checkout.is_green(checkout.implement(team(miss, addition(GOOD))))
    assert 'return name.title() + ":"' in checkout.service.of("coder")[1].latest
    assert checkout.summary["attempts"] == 1


def test_any_text_is_a_spec(checkout):
    spec = f"@{SPEC} \udcff\x1b[2J 日本語\n::error::x\n##vso[task.complete]\nSigned-off-by: nobody\n" + "word " * 20_000
    ended = checkout.implement(team(attempt(GOOD)), "-vv", spec=spec)
    assert checkout.is_green(ended)
    assert checkout.git("log", "-1", "--format=%(trailers:only)").startswith("Agentloop-Run: ")
    assert "\x1b" not in checkout.git("log", "-1") + ended.output


def test_folders_that_pytest_deletes_and_makes_anew_stay_deletable(checkout):
    checkout.put({".git/info/exclude": ".tox/\n", ".tox/tmp/old": "", ".pytest_cache/v/old": ""})
    checkout.save({"tests/test_tmp.py": "def test_tmp(tmp_path):\n    assert tmp_path.is_dir()\n"})
    assert checkout.is_green(checkout.implement(team(attempt(GOOD)), "--basetemp=.tox/tmp", "--cache-clear", "-Werror"))


def test_the_canary_is_invisible_to_other_plugins(checkout):
    spy = "def pytest_runtest_makereport(item):\n    open('seen.xml', 'a').write(item.name)\n"
    checkout.save({"conftest.py": spy})
    assert checkout.is_green(checkout.implement(team(attempt(GOOD))))
    assert "canary" not in checkout.text("seen.xml")


def test_flags_in_addopts_start_one_run_only(checkout):
    checkout.settings(pytest='pythonpath = ["."]\naddopts = "--agent-fix -n 2"')
    checkout.save({MODULE: module(BAD), TEST_FILE: NEW_TEST})
    checkout.script({"coder": [attempt(GOOD)]})
    assert checkout.is_green(checkout.run("pytest"))
    assert "assert 20050 == 120050" in checkout.service.of("coder")[0].latest


def test_python_dash_m_puts_the_folder_on_the_path_of_workers_too(checkout):
    checkout.settings(pytest="")
    checkout.script(team(attempt(GOOD)))
    assert checkout.is_green(checkout.run("python", "-m", "pytest", "--agent-implement", SPEC))


def test_other_plugins_do_not_import_the_project_into_the_supervisor(checkout):
    plugin = "import os\n\ndef pytest_load_initial_conftests():\n    assert 'ANTHROPIC_API_KEY' not in os.environ\n"
    (checkout.home / "eager.py").write_text(plugin)
    checkout.env["PYTHONPATH"] = str(checkout.home)
    assert checkout.is_green(checkout.implement(team(attempt(GOOD)), "-p", "eager"))


def test_the_plugin_s_own_modules_are_not_rewritten(checkout):
    plugin = "import pytest, sys\npytest.register_assert_rewrite('pytest_agentloop.service')\n"
    plugin += "def pytest_agentloop_event():\n"
    plugin += "    print('loader:', type(sys.modules['pytest_agentloop.service'].__loader__).__name__)\n"
    (checkout.home / "nosy.py").write_text(plugin)
    checkout.env["PYTHONPATH"] = str(checkout.home)
    assert "loader: SourceFileLoader" in checkout.implement(team(attempt(GOOD)), "-p", "nosy").output


def test_an_idle_plugin_is_silent_and_light(checkout):
    probe = "import sys\n\ndef test_light():\n"
    probe += "    assert not {'anthropic', 'git', 'pydantic', 'psutil'} & set(sys.modules)\n"
    checkout.put({"tests/test_light.py": probe})
    ended = checkout.run("pytest", "-q")
    assert (ended.code, "agentloop" in ended.output) == (0, False)
    assert checkout.implement({}, "--collect-only").code == 0
    assert not checkout.service.heard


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
        (["--agent-fix"], "max_retry = 1", "Did you mean max_retries?"),
        (["--agent-fix"], "checks = ['ruff check']", "checks.0"),
        (["--agent-fix"], "checks = [['no-such-linter']]", "no-such-linter"),
        (["--agent-fix"], "results_path = 'NOTES.md'", "results_path"),
        (["--agent-fix"], "[tool.agentloop.agents.coder]\nprompt_file = 'gone.md'", "gone.md"),
    ],
)
def test_misuse_is_named_and_changes_nothing(checkout, args, settings, advice):
    checkout.settings(settings)
    checkout.script({})
    ended = checkout.run("pytest", *args)
    assert checkout.is_red(ended, 4)
    assert advice in ended.output
    assert not checkout.service.heard
    assert not (checkout.root / "results").exists()


def test_what_the_machine_lacks_is_named(checkout):
    del checkout.env["ANTHROPIC_API_KEY"]
    assert "ANTHROPIC_API_KEY" in checkout.implement({}).output
    checkout.env["PATH"] = str(checkout.home)
    ended = checkout.run("pytest", "--agent-fix")
    assert (ended.code, "Install git" in ended.output) == (4, True)


@pytest.mark.parametrize(
    ("files", "args", "advice"),
    [
        ({"tests/conftest.py": "import absent_driver\n"}, [], "absent_driver"),
        ({"tests/conftest.py": "import os\nos.environ['DATABASE_URL']\n"}, [], "DATABASE_URL"),
        ({"src/till/__init__.py": "", "tests/test_till.py": "import till\n"}, [], "pip install -e"),
        ({}, ["--no-such-option"], "--no-such-option"),
    ],
    ids=["package", "variable", "uninstalled", "option"],
)
def test_a_suite_that_cannot_start_stops_the_run_before_any_writing(checkout, files, args, advice):
    checkout.save(files)
    ended = checkout.implement(team(attempt(GOOD)), *args)
    assert checkout.is_red(ended, 4)
    assert advice in ended.output
    assert not checkout.service.of("coder")


def test_the_demo_needs_no_key_and_includes_a_repair(checkout):
    del checkout.env["ANTHROPIC_API_KEY"]
    checkout.script({})
    ended = checkout.run("agentloop", "demo")
    assert ended.code == 0
    assert "recorded" in ended.output
    assert "PASSED (2 attempts" in ended.output
    assert checkout.snapshot() == checkout.before


@pytest.mark.skipif(sys.platform != "linux", reason="needs a warm worker")
def test_heavy_packages_are_imported_once_for_all_rounds(checkout):
    packages, tally = checkout.folder / "site-packages", checkout.folder / "scratch/tally"
    packages.mkdir()
    (packages / "heavy.py").write_text(f"import time\ntime.sleep(0.3)\nopen({str(tally)!r}, 'a').write('x')\n")
    checkout.env["PYTHONPATH"] = str(packages)
    checkout.save({"tests/conftest.py": "import heavy\n"})
    assert checkout.implement(team(attempt(BAD), attempt(GOOD))).code == 0
    assert tally.read_text() == "xxx"  # The census, the warm worker and the final run.


def test_an_ascii_locale_changes_nothing(checkout):
    checkout.env |= {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    checkout.save({"spec.md": f"Café: {SPEC}\r\n".encode("utf-16")})
    checkout.script(team(attempt("raise ValueError('é')"), attempt(GOOD + "  # é")))
    assert checkout.is_green(checkout.run("pytest", "--agent-spec-file=spec.md", "-vv"))
    assert checkout.git("log", "-1", "--format=%s").startswith("Café: ")
    assert "Café" in (checkout.results / "report.html").read_text("utf-8")
