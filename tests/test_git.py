"""Delivery, with git as people have it."""

import shutil
import subprocess

import pytest

from .service import done
from .shop import BAD, GOOD, MODULE, NEW_TEST, START, TEST_FILE, addition, attempt, definition, module, saves, team

ASKS_AND_COMMITS = """from pytest_agentloop.api import workflow

@workflow
def ask(run):
    run.agent("coder", "Describe the shop.")
    run.commit("Add usage")
"""


def after(action, reply):
    """A reply that comes once a person has done something in the checkout."""

    def answer(heard):
        action()
        return reply

    return answer


def test_uncommitted_work_stays_out_of_the_commit_and_where_it_was(checkout):
    checkout.put({MODULE: "# staged\n" + START})
    checkout.git("add", MODULE)
    checkout.put({MODULE: "# staged\n" + START + "UNSTAGED = 1\n", "todo.txt": "mine"})
    edited = "# staged\n" + START.replace("import Decimal", "import Decimal  # meanwhile") + "UNSTAGED = 1\n"
    ended = checkout.implement(team(after(lambda: checkout.put({MODULE: edited}), addition(GOOD))))

    assert checkout.is_green(ended)
    assert checkout.git("show", f"HEAD:{MODULE}") == module(GOOD).rstrip()
    assert checkout.git("show", f":{MODULE}") == "# staged\n" + module(GOOD).rstrip()
    assert checkout.text(MODULE) == edited + definition(GOOD)
    assert checkout.git("status", "--porcelain") == f"MM {MODULE}\n?? todo.txt"
    assert f"part of what was tested: {MODULE}" in ended.output


def test_the_change_is_judged_again_on_top_of_new_commits(checkout):
    theirs = "from shop import *\n\n\ndef test_blank():\n    assert cents('') == 0\n"
    commit = after(lambda: checkout.save({"tests/test_theirs.py": theirs}), [done("Nothing found.")])
    ended = checkout.implement(team(attempt(GOOD), attempt("price = price or '0'", GOOD), challenger=[commit]))

    assert ended.code == 0, ended.output
    assert "test_blank" in checkout.service.of("coder")[1].latest
    assert checkout.git("rev-parse", "HEAD~2") == checkout.before[0]
    assert checkout.committed() == {MODULE, TEST_FILE}
    assert checkout.git("status", "--porcelain") == ""


@pytest.mark.parametrize("meanwhile", ["echo mine > usage.md", "git switch --quiet --create hotfix"])
def test_a_commit_that_does_not_fit_the_checkout_gets_its_own_branch(checkout, meanwhile):
    left = []

    def interfere():
        subprocess.run(meanwhile, shell=True, cwd=checkout.root, env=checkout.env, check=True)
        left.append(checkout.snapshot())

    checkout.put({"../ask.py": ASKS_AND_COMMITS})
    checkout.script({"coder": [after(interfere, saves({"usage.md": "cents\n"}))]})
    ended = checkout.call("agentloop", "run", "../ask.py")

    branch = f"agentloop/{checkout.results.name}"
    assert (ended.code, [checkout.snapshot()]) == (0, left)
    assert (checkout.summary["branch"], checkout.summary["next"]) == (branch, f"git merge {branch}")
    assert checkout.git("show", f"{branch}:usage.md") == "cents"
    assert checkout.git("rev-parse", "main", f"{branch}~").split() == [checkout.before[0]] * 2


def test_a_change_to_uncommitted_lines_is_left_uncommitted_and_they_are_kept(checkout):
    checkout.put({MODULE: module(BAD), TEST_FILE: NEW_TEST})
    checkout.script({"coder": [attempt(GOOD)]})
    ended = checkout.call("pytest", "--agent-fix")

    assert (ended.code, checkout.head(), checkout.text(MODULE)) == (0, checkout.before[0], module(GOOD))
    assert f"rests on your uncommitted {MODULE}" in ended.output
    assert [path.read_text() for path in checkout.results.glob("kept/*")] == [module(BAD)]


@pytest.mark.parametrize("helper", ["untracked", "ignored"])
def test_a_newly_imported_module_that_git_lacks_is_named(checkout, helper):
    checkout.put({"rates.py": "CENTS = 100\n", ".git/info/exclude": "rates.py\n" if helper == "ignored" else ""})
    source = module("from rates import CENTS", GOOD.replace("100", "CENTS"))
    ended = checkout.call("pytest", checkout.committing({MODULE: source}))

    assert (ended.code, "rates.py" in checkout.summary["reason"]) == (0, True)
    assert (checkout.head() == checkout.before[0]) == (helper == "untracked")
    assert "CENTS" in checkout.text(MODULE)


def test_a_held_index_stops_delivery_whole_and_flags_and_line_ends_survive_it(checkout):
    checkout.git("config", "core.autocrlf", "true")
    (checkout.root / MODULE).unlink()
    checkout.git("checkout", "--quiet", MODULE)
    checkout.git("update-index", "--skip-worktree", MODULE)
    checkout.put({".git/index.lock": ""})
    ended = checkout.call("pytest", checkout.committing({MODULE: module(GOOD)}))
    assert checkout.is_red(ended, 2)
    assert "index.lock" in ended.output

    (checkout.root / ".git/index.lock").unlink()
    assert checkout.is_green(checkout.call("agentloop", "resume"))
    assert checkout.git("ls-files", "-v", MODULE) == f"S {MODULE}"
    assert (checkout.root / MODULE).read_bytes() == module(GOOD).replace("\n", "\r\n").encode()
    assert checkout.git("show", "--numstat", "--format=", "--", MODULE) == f"4\t0\t{MODULE}"


def test_what_a_hook_formats_is_tested_and_its_staged_settings_stay_staged(checkout):
    settings = ".pre-commit-config.yaml"
    checkout.save({settings: "old\n"})
    checkout.put({settings: "messy\n", "todo.txt": "mine"})
    checkout.git("add", settings)
    # Like the pre-commit tool, it refuses settings that are not staged.
    checks = f'git diff --quiet {settings} && test -z "$ANTHROPIC_API_KEY" || exit 1'
    checkout.hook("pre-commit", f'{checks}\nsed -i "s/  # $(cat {settings})//" {MODULE}\ngit add --all')
    ended = checkout.call("pytest", checkout.committing({MODULE: module(GOOD + "  # messy")}))

    assert checkout.is_green(ended)
    assert checkout.git("show", f"HEAD:{MODULE}") == module(GOOD).rstrip()
    assert checkout.git("status", "--porcelain") == f"M  {settings}\n?? todo.txt"
    assert ended.output.count("whole suite: 1 passed") == 2


def test_a_hook_that_breaks_the_code_leaves_no_commit(checkout):
    checkout.hook("pre-commit", f"sed -i 's/title/upper/' {MODULE}; git add {MODULE}")
    assert checkout.is_red(checkout.call("pytest", checkout.committing({MODULE: module(GOOD)})))


@pytest.mark.parametrize(("subject", "is_committed"), [("SHOP-7 Add cents", True), ("Add cents", False)])
def test_the_coder_is_told_once_that_a_hook_refuses_the_message(checkout, subject, is_committed):
    checkout.hook("commit-msg", 'grep -q ^SHOP- "$1" || { echo needs a ticket; exit 1; }')
    commits = checkout.committing({"usage.md": "cents"})
    checkout.script({"coder": [[done(f"Commit: {subject}")]]})
    ended = checkout.call("pytest", commits)

    (told,) = checkout.service.of("coder")
    assert "needs a ticket" in told.latest
    assert (ended.code, checkout.text("usage.md")) == (0, "cents")
    assert checkout.git("log", "-1", "--format=%s") == (subject if is_committed else "Before")
    assert ("needs a ticket" in checkout.summary["reason"]) != is_committed


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs ssh-keygen")
def test_the_commit_is_signed_with_the_message_as_hooks_left_it(checkout):
    key = checkout.home / ".ssh/signing"
    key.parent.mkdir()
    checkout.run(shutil.which("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", key)
    for setting in (("gpg.format", "ssh"), ("user.signingkey", key), ("commit.gpgsign", "true")):
        checkout.git("config", *setting)
    checkout.hook("commit-msg", 'echo "Reviewed-by: a hook" >> "$1"')

    assert checkout.is_green(checkout.call("pytest", checkout.committing({MODULE: module(GOOD)})))
    commit = checkout.git("cat-file", "commit", "HEAD")
    assert "BEGIN SSH SIGNATURE" in commit
    assert "Reviewed-by: a hook" in commit


def test_a_linked_worktree_with_a_submodule_no_identity_and_odd_names(checkout):
    first, odd = checkout.root, 'dätä/a [b]* "c".txt'
    checkout.git("-c", "protocol.file.allow=always", "submodule", "add", "--quiet", str(first), "vendor")
    checkout.settings(pytest='pythonpath = ["."]\ntestpaths = ["tests"]')
    checkout.git("worktree", "add", "--quiet", "--detach", checkout.folder / "second one")
    checkout.root = checkout.folder / "second one"
    checkout.git("-c", "protocol.file.allow=always", "submodule", "--quiet", "update", "--init")
    checkout.git("update-index", "--index-version=4")
    (checkout.home / ".gitconfig").write_text("[user]\nuseConfigOnly = true\n")
    replies = team(saves({"vendor/new.py": ""}), saves({MODULE: module(GOOD), odd: "x"}))

    assert checkout.is_green(checkout.implement(replies))
    assert "submodule" in checkout.service.of("coder")[1].latest
    assert checkout.committed() == {MODULE, TEST_FILE, odd}
    assert checkout.git("status", "--porcelain") == ""


def test_a_git_that_cannot_be_used_is_named_before_anything_is_spent(checkout):
    def refusal(**env):
        usual = checkout.env
        checkout.env = usual | env
        ended = checkout.call("pytest", "--agent-implement=Add cents.")
        checkout.env = usual
        assert (ended.code, checkout.service.heard, (checkout.root / "results").exists()) == (4, [], False)
        return ended.output

    checkout.put({"../old/git": "#!/bin/sh\necho git version 2.25.1\n"})
    (checkout.folder / "old/git").chmod(0o755)
    assert "found git version 2.25.1" in refusal(PATH=str(checkout.folder / "old"))
    assert "Install git" in refusal(PATH=str(checkout.home))
    assert "safe.directory" in refusal(GIT_TEST_ASSUME_DIFFERENT_OWNER="1", GIT_CONFIG_NOSYSTEM="1")
    checkout.put({".git/MERGE_HEAD": checkout.head()})
    assert "merge is in progress" in refusal()
