"""Git as people have it."""

import shutil

import pytest

from .shop import BAD, GOOD, MODULE, NEW_TEST, START, TEST_FILE, addition, attempt, definition, module, saves, team


def test_staged_unstaged_and_untracked_work_stays_out_of_the_commit(checkout):
    checkout.put({MODULE: "# staged\n" + START})
    checkout.git("add", MODULE)
    checkout.put({MODULE: "# staged\n" + START + "UNSTAGED = 1\n", "todo.txt": "mine"})
    ended = checkout.implement(team(addition(GOOD)))
    assert checkout.is_green(ended)
    assert checkout.git("show", f"HEAD:{MODULE}") == module(GOOD).rstrip()
    assert checkout.git("show", f":{MODULE}") == "# staged\n" + module(GOOD).rstrip()
    assert checkout.text(MODULE) == "# staged\n" + START + "UNSTAGED = 1\n" + definition(GOOD)
    assert f"part of what was tested: {MODULE}, todo.txt" in ended.output


def test_a_file_written_from_memory_keeps_uncommitted_lines(checkout):
    checkout.put({MODULE: "# mine\n" + START})

    def meanwhile(heard):
        checkout.put({MODULE: checkout.text(MODULE).replace("import Decimal", "import Decimal  # later")})
        return attempt(GOOD)

    assert checkout.is_green(checkout.implement(team(attempt(BAD), meanwhile)))
    assert checkout.text(MODULE) == "# mine\n" + module(GOOD).replace("import Decimal", "import Decimal  # later")
    assert checkout.git("show", f"HEAD:{MODULE}") == module(GOOD).rstrip()


def test_a_change_that_rests_on_uncommitted_lines_is_left_uncommitted(checkout):
    checkout.put({MODULE: module(BAD), TEST_FILE: NEW_TEST})
    checkout.script({"coder": [attempt(GOOD)]})
    ended = checkout.run("pytest", "--agent-fix")
    assert (ended.code, checkout.head(), checkout.text(MODULE)) == (0, checkout.before[0], module(GOOD))
    assert "rests on your own uncommitted work" in ended.output
    assert [path.read_text() for path in checkout.results.glob("kept/*")] == [module(BAD)]


def test_a_hook_that_formats_and_stages_commits_only_tested_work_of_the_run(checkout):
    checkout.hook("pre-commit", f"sed -i 's/  # messy//' {MODULE}; git add --all")
    checkout.put({"todo.txt": "mine"})
    ended = checkout.implement(team(attempt(GOOD + "  # messy")))
    assert checkout.is_green(ended)
    assert checkout.git("show", f"HEAD:{MODULE}") == module(GOOD).rstrip()
    assert checkout.git("status", "--porcelain") == "?? todo.txt"
    assert ended.output.count("final run: 3 passed") == 2


def test_a_hook_that_breaks_the_code_leaves_no_commit(checkout):
    checkout.hook("pre-commit", f"sed -i 's/100/10/' {MODULE}; git add {MODULE}")
    assert checkout.is_red(checkout.implement(team(attempt(GOOD))))


def test_a_refused_commit_can_be_resumed(checkout):
    checkout.hook("commit-msg", "echo needs a ticket; echo key=$ANTHROPIC_API_KEY.; exit 1")
    ended = checkout.implement(team(attempt(GOOD)))
    assert checkout.is_red(ended)
    assert "needs a ticket" in ended.output
    assert "key=." in ended.output
    checkout.hook("commit-msg", "true")
    assert checkout.is_green(checkout.run("agentloop", "resume"))


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs ssh-keygen")
def test_the_commit_is_signed(checkout):
    key = checkout.home / "signing"
    checkout.run(shutil.which("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", key)
    for setting in (("gpg.format", "ssh"), ("user.signingkey", key), ("commit.gpgsign", "true")):
        checkout.git("config", *setting)
    assert checkout.is_green(checkout.implement(team(attempt(GOOD))))
    assert "BEGIN SSH SIGNATURE" in checkout.git("cat-file", "commit", "HEAD")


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


@pytest.mark.parametrize("committed_as", ["\n", "\r\n"], ids=["lf", "crlf"])
def test_line_end_conversion_adds_nothing_to_the_commit(checkout, committed_as):
    checkout.save({MODULE: START.replace("\n", committed_as)})
    checkout.git("config", "core.autocrlf", "true")
    (checkout.root / MODULE).unlink()
    checkout.git("checkout", MODULE)
    assert checkout.is_green(checkout.implement(team(addition(GOOD))))
    assert (checkout.root / MODULE).read_bytes() == module(GOOD).replace("\n", "\r\n").encode()
    assert checkout.git("show", "--numstat", "--format=", "--", MODULE) == f"4\t0\t{MODULE}"


def test_a_merge_in_progress_is_refused(checkout):
    checkout.put({".git/MERGE_HEAD": checkout.head()})
    ended = checkout.implement(team(attempt(GOOD)))
    assert checkout.is_red(ended, 4)
    assert "merge is in progress" in ended.output
