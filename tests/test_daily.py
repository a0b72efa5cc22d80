"""A maintainer's other work, and existing CI jobs."""

import json
import os
import pty
import sys
import tomllib

from .service import done, use
from .shop import BAD, GOOD, MODULE, NEW_TEST, OLD_TEST, START, TEST_FILE, attempt, module, saves, team

OLD_FILE = "tests/test_label.py"
NO_COLON = {
    "planner": [[done("label loses its colon")]],
    "tester": [saves({OLD_FILE: OLD_TEST.replace("Tea:", "Tea")})],
    "coder": [saves({MODULE: START.replace(' + ":"', "")})],
}
HAS_NO_COLON = "from shop import label; assert label('a') == 'A'"
BLANK = "An empty price gives 0."
WITH_BLANK = {
    "planner": [[done("shop.cents")], [done("shop.cents, and '' gives 0")]],
    "tester": [
        saves({TEST_FILE: NEW_TEST}),
        saves({TEST_FILE: NEW_TEST + "\n\ndef test_blank():\n    assert cents('') == 0\n"}),
    ],
    "coder": [attempt(GOOD), attempt("price = price or '0'", GOOD)],
}
HAS_BLANK = "from shop import cents; assert cents('') == 0"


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


def test_prepare_formats_and_generates_anew_but_may_not_weaken_tests(checkout):
    tidy = f"""import glob, pathlib, shop
pathlib.Path(f"step{{len(glob.glob('step*'))}}.txt").write_text(str(shop.cents('1,000')))
for name, old, new in (({TEST_FILE!r}, '"', "'"), ({OLD_FILE!r}, 'assert', 'assert 1 or')):
    pathlib.Path(name).write_text(pathlib.Path(name).read_text().replace(old, new))"""
    checkout.settings(f"prepare = {python(tidy)}")

    assert checkout.is_green(checkout.implement(team(attempt(BAD), attempt(GOOD))))
    assert checkout.committed() == {MODULE, TEST_FILE, "step0.txt"}
    assert (checkout.text(TEST_FILE), checkout.text("step0.txt")) == (NEW_TEST.replace('"', "'"), "100000")
    assert checkout.git("status", "--porcelain") == ""


def test_changing_an_old_test_waits_and_is_a_prompt_on_a_terminal(checkout):
    ended = checkout.implement(NO_COLON, spec="label adds no colon.")
    assert checkout.is_red(ended, 2)
    assert '+    assert label("tea") == "Tea"' in ended.output
    assert checkout.call("agentloop", "reject").code == 1

    ours, theirs = pty.openpty()
    process = checkout.spawn("agentloop", "resume", stdin=theirs, stdout=theirs)
    os.close(theirs)
    with open(ours, "r+b", buffering=0) as terminal:
        screen = b""
        while b"[y]es" not in screen:
            screen += terminal.read(4096)
        terminal.write(b"y\n")
        while b"git show" not in screen:
            screen += terminal.read(4096)
        assert checkout.is_green(checkout.wait(process), HAS_NO_COLON)


def test_no_commit_with_a_test_deleted_by_approval_and_a_coder_kept_to_its_files(checkout):
    checkout.settings(f"[tool.agentloop.agents.coder]\nwritable = [{MODULE!r}]")
    tester = [[use("delete_file", path=OLD_FILE), *saves({TEST_FILE: NEW_TEST})]]
    replies = team(saves({"extra.py": "X = 1\n"}), attempt(GOOD), tester=tester)
    ended = checkout.implement(replies, "--agent-allow-test-changes=tests/test_l*", "--agent-no-commit")

    assert (ended.code, checkout.head(), checkout.text(MODULE)) == (0, checkout.before[0], module(GOOD))
    assert checkout.git("status", "--porcelain") == f" M {MODULE}\n D {OLD_FILE}\n?? {TEST_FILE}"
    assert f"only {MODULE}" in checkout.service.of("coder")[1].latest


def test_a_refactor_moves_a_file_with_its_mode_and_doctests(checkout):
    checkout.put({MODULE: START + '\n\ndef one():\n    """\n    >>> one()\n    1\n    """\n    return 1\n'})
    (checkout.root / MODULE).chmod(0o755)
    checkout.settings(pytest='pythonpath = ["."]\naddopts = "--doctest-modules"')
    move = [use("move_file", path=MODULE, to="shop/core.py"), *saves({"shop/__init__.py": "from .core import label\n"})]
    checkout.script({"coder": [move]})

    ended = checkout.call("pytest", "--agent-refactor=Make shop a package.")
    assert checkout.is_green(ended, "from shop.core import one")
    assert checkout.git("ls-tree", "HEAD", "shop/core.py").startswith("100755")


def test_a_refactor_that_no_test_covers_is_not_green(checkout):
    checkout.script({"coder": [saves({MODULE: ""})]})
    assert checkout.is_red(checkout.call("pytest", "--agent-refactor=Tidy up.", "--ignore=tests"))
    assert checkout.call("pytest", "--agent-fix", "--ignore=tests").code == 5


def test_a_kept_attempt_is_resumed_and_then_followed_up(checkout):
    replies = team(attempt(BAD), saves({MODULE: module(GOOD)}, "FIRST-SUMMARY"))
    assert checkout.implement(replies, "--agent-keep", "--agent-max-retries=0").code == 1
    assert (checkout.text(MODULE), checkout.text(TEST_FILE)) == (module(BAD), NEW_TEST)
    assert checkout.is_green(checkout.call("pytest", "--agent-resume=last", "--agent-max-retries=1"))
    assert checkout.git("status", "--porcelain") == ""

    tests = NEW_TEST.replace("== 325", "== 3.25").replace("== 120050", "== 1200.5")
    dollars = attempt('return float(price.lstrip("$").replace(",", ""))')
    ended = checkout.implement(team(dollars, tests=tests), "--agent-continue=last", spec="cents returns dollars.")
    assert checkout.is_green(ended, "from shop import cents; assert cents('2') == 2")
    assert "FIRST-SUMMARY" in checkout.service.of("coder")[0].everything


def test_a_waiting_run_that_is_told_more_asks_for_approval_again(checkout):
    assert checkout.implement(WITH_BLANK, "--agent-review").code == 2
    again = checkout.call("agentloop", "tell", BLANK)
    assert (again.code, "test_blank" in checkout.summary["gate"]["detail"]) == (2, True)
    assert BLANK in checkout.service.of("planner")[1].latest

    assert checkout.is_green(checkout.call("agentloop", "approve"), HAS_BLANK)
    assert checkout.call("agentloop", "tell", "More.").code == 4


def test_a_running_run_that_is_told_more_goes_on(checkout):
    told = []

    def tell(heard):
        told.append(checkout.run("agentloop", "tell", BLANK))
        return [done("Nothing found.")]

    assert checkout.is_green(checkout.implement({**WITH_BLANK, "challenger": [tell]}), HAS_BLANK)
    assert [(ended.code, "will take this" in ended.output) for ended in told] == [(0, True)]
    assert "test_blank" in checkout.git("show", f"HEAD:{TEST_FILE}")


def test_verify_judges_a_branch_with_no_key_and_changes_nothing(checkout):
    checkout.with_installed_plugins()
    del checkout.env["ANTHROPIC_API_KEY"]
    checkout.git("switch", "--quiet", "--create", "feature")
    checkout.save({MODULE: module(GOOD), TEST_FILE: NEW_TEST, OLD_FILE: OLD_TEST.replace(' == "Tea:"', "")})
    checkout.script({})
    ended = checkout.call("agentloop", "verify")

    assert (ended.code, "test_label was changed" in ended.output) == (2, True), ended.output
    assert "failed without the change: test_plain, test_thousands" in ended.output
    assert (checkout.snapshot(), checkout.service.heard) == (checkout.before, [])
    assert not list(checkout.home.glob(".local/state/agentloop/*"))


def test_the_checkout_is_tested_and_not_the_installed_copy(checkout):
    checkout.git("rm", "--quiet", MODULE)
    start = "from ._version import number\n" + START
    checkout.put({"src/shop/__init__.py": start, "../site-packages/shop/__init__.py": start})
    checkout.put({"../site-packages/shop/_version.py": "number = 1\n"})
    checkout.settings(pytest="")
    checkout.env["PYTHONPATH"] = str(checkout.folder / "site-packages")
    change = {"src/shop/__init__.py": "from ._version import number\n" + module(GOOD), TEST_FILE: NEW_TEST}

    ended = checkout.run("pytest", checkout.committing(change))
    assert checkout.is_green(ended, holds="import shop; assert not hasattr(shop, 'cents')")
    assert "importing shop from your files" in ended.output


def test_coverage_run_measures_the_final_code(checkout):
    commits = checkout.committing({MODULE: module(GOOD), TEST_FILE: NEW_TEST})
    assert checkout.is_green(checkout.run("coverage", "run", "--branch", "--source=.", "-m", "pytest", commits))
    assert checkout.run("coverage", "report", "--fail-under=100").code == 0


def test_in_a_monorepo_only_the_package_is_writable(checkout):
    checkout.save({f"libs/a/{name}": checkout.text(name) for name in ("pyproject.toml", MODULE, OLD_FILE)})
    tester = [saves({f"libs/a/{TEST_FILE}": NEW_TEST})]
    replies = team(attempt(GOOD), saves({f"libs/a/{MODULE}": module(GOOD)}), tester=tester)

    assert checkout.implement(replies, cwd="libs/a").code == 0
    assert checkout.committed() == {f"libs/a/{MODULE}", f"libs/a/{TEST_FILE}"}
    assert "only under libs/a/" in checkout.service.of("coder")[1].latest


def test_init_adds_only_what_is_missing(checkout):
    original = '# mine\r\n[project]\r\nname = "shop"'
    checkout.put({"pyproject.toml": original})
    assert checkout.call("agentloop", "init", "--harness").code == 0
    after = checkout.snapshot()
    assert checkout.call("agentloop", "init", "--harness").code == 0
    assert checkout.snapshot() == after

    text = (checkout.root / "pyproject.toml").read_bytes().decode()
    assert text.startswith(original + "\r\n\r\n[tool.agentloop]\r\n")
    assert tomllib.loads(text)["tool"]["agentloop"]["max_retries"] == 10
    assert "name: workflow-runner" in checkout.text(".agents/skills/workflow-runner/SKILL.md")
    assert "Scores the work" in checkout.call("agentloop", "harness").output
