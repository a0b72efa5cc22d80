"""A maintainer's other work, and existing CI jobs."""

import json
import os
import pty
import sys
import tomllib

from .service import done, use
from .shop import BAD, GOOD, MODULE, NEW_TEST, OLD_TEST, SPEC, START, TEST_FILE, attempt, module, saves, team

NO_COLON = {
    "planner": [[done("label loses its colon")]],
    "tester": [saves({"tests/test_label.py": OLD_TEST.replace("Tea:", "Tea")})],
    "coder": [saves({MODULE: START.replace(' + ":"', "")})],
}
HAS_NO_COLON = "from shop import label; assert label('a') == 'A'"


def python(code):
    return json.dumps([[sys.executable, "-c", code]])


def test_a_finding_of_a_check_goes_to_the_owner_of_the_file(checkout):
    lint = "import glob\nfor f in glob.glob('**/*.py', recursive=True):\n"
    lint += "    if 'TODO' in open(f).read(): exit(f + ': no TODO')"
    checkout.put({"AGENTS.md": "No TODO comments."})
    checkout.settings(f"checks = {python(lint)}")
    tester = [saves({TEST_FILE: NEW_TEST + "# TODO\n"}), saves({TEST_FILE: NEW_TEST})]
    assert checkout.is_green(checkout.implement(team(attempt(GOOD), tester=tester)))
    assert f"{TEST_FILE}: no TODO" in checkout.service.of("tester")[1].latest
    (draft,) = checkout.service.of("coder")
    assert "No TODO comments." in draft.everything


def test_prepare_may_generate_and_format_but_not_weaken_tests(checkout):
    tidy = f"""import pathlib
pathlib.Path('generated.py').write_text('X = 1')
for name, old, new in (({TEST_FILE!r}, '"', "'"), ('tests/test_label.py', 'assert', 'assert 1 or')):
    pathlib.Path(name).write_text(pathlib.Path(name).read_text().replace(old, new))"""
    checkout.settings(f"prepare = {python(tidy)}")
    assert checkout.is_green(checkout.implement(team(attempt(GOOD))))
    assert checkout.committed() == {MODULE, TEST_FILE, "generated.py"}
    assert checkout.text(TEST_FILE) == NEW_TEST.replace('"', "'")
    assert checkout.git("status", "--porcelain") == ""


def test_tests_and_fixtures_join_existing_files(checkout):
    checkout.save({"tests/conftest.py": "import pytest\n"})
    fixture = use(
        "append_file", path="tests/conftest.py", content="\n@pytest.fixture\ndef price():\n    return '1,000'\n"
    )
    more = use(
        "append_file",
        path="tests/test_label.py",
        content="\ndef test_cents(price):\n    assert cents(price) == 100000\n",
    )
    imports = use("edit_file", path="tests/test_label.py", old="import label", new="import cents, label")
    assert checkout.is_green(checkout.implement(team(attempt(GOOD), tester=[[fixture, more, imports, done()]])))


def test_changing_an_old_test_waits_and_shows_the_difference(checkout):
    ended = checkout.implement(NO_COLON, spec="label adds no colon.")
    assert checkout.is_red(ended, 2)
    assert '+    assert label("tea") == "Tea"' in ended.output
    assert checkout.run("agentloop", "reject").code == 1
    assert checkout.run("agentloop", "resume").code == 2
    assert checkout.is_green(checkout.run("agentloop", "approve"), HAS_NO_COLON)


def test_a_gate_is_a_prompt_on_a_terminal(checkout):
    checkout.script(NO_COLON)
    ours, theirs = pty.openpty()
    process = checkout.spawn("pytest", "--agent-implement=label adds no colon.", stdin=theirs, stdout=theirs)
    os.close(theirs)
    with open(ours, "r+b", buffering=0) as terminal:
        screen = b""
        while b"[y]es" not in screen:
            screen += terminal.read(4096)
        terminal.write(b"y\n")
        while b"git show" not in screen:
            screen += terminal.read(4096)
        assert checkout.is_green(checkout.wait(process), HAS_NO_COLON)


def test_an_obsolete_test_can_be_deleted_with_approval_beforehand(checkout):
    tester = [[use("delete_file", path="tests/test_label.py"), *saves({TEST_FILE: NEW_TEST})]]
    ended = checkout.implement(team(attempt(GOOD), tester=tester), "--agent-allow-test-changes=tests/test_l*")
    assert checkout.is_green(ended)
    assert "2 passed" in ended.output


def test_a_refactor_moves_a_file_with_its_mode_and_doctests(checkout):
    checkout.put({MODULE: START + '\n\ndef one():\n    """\n    >>> one()\n    1\n    """\n    return 1\n'})
    (checkout.root / MODULE).chmod(0o755)
    checkout.settings(pytest='pythonpath = ["."]\naddopts = "--doctest-modules"')
    move = [use("move_file", path=MODULE, to="shop/core.py"), *saves({"shop/__init__.py": "from .core import label\n"})]
    checkout.script({"coder": [move]})
    assert checkout.is_green(
        checkout.run("pytest", "--agent-refactor=Make shop a package."), "from shop.core import one"
    )
    assert checkout.git("ls-tree", "HEAD", "shop/core.py").startswith("100755")


def test_a_follow_up_keeps_the_conversations_and_may_amend_its_own_tests(checkout):
    assert checkout.is_green(checkout.implement(team(saves({MODULE: module(GOOD)}, "FIRST-SUMMARY"))))
    tests = NEW_TEST.replace("== 325", "== 3.25").replace("== 120050", "== 1200.5")
    dollars = attempt('return float(price.lstrip("$").replace(",", ""))')
    ended = checkout.implement(team(dollars, tests=tests), "--agent-continue=last", spec="cents returns dollars.")
    assert checkout.is_green(ended, "from shop import cents; assert cents('2') == 2")
    assert "FIRST-SUMMARY" in checkout.service.of("coder")[0].everything


def test_keep_leaves_the_attempt_and_resume_goes_on_from_it(checkout):
    assert checkout.implement(team(attempt(BAD), attempt(GOOD)), "--agent-keep", "--agent-max-retries=0").code == 1
    assert checkout.text(MODULE) == module(BAD)
    assert checkout.is_green(checkout.run("pytest", "--agent-resume=last", "--agent-max-retries=1"))


def test_the_checkout_is_tested_and_not_the_installed_copy(checkout):
    checkout.git("rm", "--quiet", MODULE)
    start = "from ._version import number\n" + START
    checkout.put({"src/shop/__init__.py": start, "../site-packages/shop/__init__.py": start})
    checkout.put({"../site-packages/shop/_version.py": "number = 1\n"})
    checkout.settings(pytest="")
    checkout.env["PYTHONPATH"] = str(checkout.folder / "site-packages")
    code = saves({"src/shop/__init__.py": "from ._version import number\n" + module(GOOD)})
    ended = checkout.implement(team(code))
    assert checkout.is_green(ended, holds="import shop; assert not hasattr(shop, 'cents')")
    assert "importing shop from the checkout" in ended.output


def test_coverage_run_measures_the_final_code(checkout):
    checkout.script(team(attempt(BAD), attempt(GOOD)))
    assert checkout.is_green(
        checkout.run("coverage", "run", "--branch", "--source=.", "-m", "pytest", "--agent-implement", SPEC)
    )
    assert checkout.run("coverage", "report", "--fail-under=100").code == 0


def test_in_a_monorepo_only_the_package_is_writable(checkout):
    checkout.save({f"libs/a/{name}": checkout.text(name) for name in ("pyproject.toml", MODULE, "tests/test_label.py")})
    replies = team(
        attempt(GOOD), saves({f"libs/a/{MODULE}": module(GOOD)}), tester=[saves({f"libs/a/{TEST_FILE}": NEW_TEST})]
    )
    assert checkout.implement(replies, cwd="libs/a").code == 0
    assert checkout.committed() == {f"libs/a/{MODULE}", f"libs/a/{TEST_FILE}"}
    assert "only under libs/a/" in checkout.service.of("coder")[1].latest


def test_github_gets_a_summary_and_annotations_and_no_injected_command(checkout):
    summary = checkout.folder / "summary.md"
    checkout.env |= {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(summary)}
    noisy = attempt("print('::stop-commands::x\\r::add-mask::y <script>')", BAD)
    ended = checkout.implement(team(noisy), "--agent-max-retries=0")
    commands = [line.strip() for line in ended.output.splitlines() if line.strip().startswith("::")]
    assert [line.split(",")[:2] for line in commands] == [[f"::error file={TEST_FILE}", "line=9"]]
    assert "test_thousands" in summary.read_text()
    assert "<script>" not in (checkout.results / "report.html").read_text()


def test_init_adds_only_what_is_missing(checkout):
    original = '# mine\r\n[project]\r\nname = "shop"'
    checkout.put({"pyproject.toml": original})
    assert checkout.run("agentloop", "init", "--harness").code == 0
    after = checkout.snapshot()
    assert checkout.run("agentloop", "init", "--harness").code == 0
    assert checkout.snapshot() == after
    text = (checkout.root / "pyproject.toml").read_bytes().decode()
    assert text.startswith(original + "\r\n\r\n[tool.agentloop]\r\n")
    assert tomllib.loads(text)["tool"]["agentloop"]["max_retries"] == 10
    assert "name: workflow-runner" in checkout.text(".agents/skills/workflow-runner/SKILL.md")
    assert "Scores the work" in checkout.run("agentloop", "harness").output


def test_what_was_generated_for_an_earlier_attempt_is_not_committed(checkout):
    migrate = "import glob, shop; open(f'step{len(glob.glob(\"step*\"))}.txt', 'w').write(str(shop.cents('1,000')))"
    checkout.settings(f"prepare = {python(migrate)}")
    assert checkout.is_green(checkout.implement(team(attempt(BAD), attempt(GOOD))))
    assert checkout.committed() == {MODULE, TEST_FILE, "step0.txt"}
    assert checkout.text("step0.txt") == "100000"


def test_an_approved_test_that_changes_again_needs_approval_again(checkout):
    weaker = saves({"tests/test_label.py": OLD_TEST.replace('== "Tea:"', '!= "Tea:"')})
    replies = {
        **NO_COLON,
        "tester": [saves({"tests/test_label.py": OLD_TEST.replace("Tea:", "Tea:" + '" + "')}), weaker],
    }
    assert checkout.implement(replies, spec="label adds no colon.").code == 2
    again = checkout.run("agentloop", "approve")
    assert (again.code, '!= "Tea:"' in again.output) == (2, True)


def test_a_refactor_that_no_test_covers_is_not_green(checkout):
    checkout.script({"coder": [saves({MODULE: ""})]})
    assert checkout.is_red(checkout.run("pytest", "--agent-refactor=Tidy up.", "--ignore=tests"))
    assert checkout.run("pytest", "--agent-fix", "--ignore=tests").code == 5
