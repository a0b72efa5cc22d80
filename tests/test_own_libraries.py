"""The project may be a library that pytest, or this plugin, is made of."""

import shutil
from pathlib import Path

import markupsafe
import pluggy

ISOLATED = """
import pathlib, sys
from pytest_agentloop.frontends import hosting

with hosting.host(None, pathlib.Path.cwd(), 0, "no", None) as host:
    host.before_run()
    import markupsafe
    print(markupsafe.__file__, sys.argv[1] in sys.path)
"""


def as_project(checkout, package):
    source = checkout.root / "src"
    shutil.copytree(Path(package.__file__).parent, source / package.__name__)
    checkout.env["PYTHONPATH"] = str(source)
    checkout.save()
    return source


def test_a_library_of_ours_is_loaded_before_the_project_is_hidden(checkout):
    source = as_project(checkout, markupsafe)
    ended = checkout.run("python", "-c", ISOLATED, source)
    assert ended.output == f"{source}/markupsafe/__init__.py False\n"


def test_a_change_to_a_library_of_pytest_is_seen_by_each_session(checkout):
    as_project(checkout, pluggy)
    added = "\n\nPluginManager.count = lambda self: len(self.get_plugins())\n"
    test = "import pluggy\n\ndef test_count():\n    assert pluggy.PluginManager('a').count() == 0\n"
    checkout.put({"src/pluggy/__init__.py": checkout.text("src/pluggy/__init__.py") + added, "tests/test_n.py": test})
    ended = checkout.run("agentloop", "verify", "HEAD", "--require-tests")
    assert (ended.code, "1 of 1 test failed without the change" in ended.output) == (0, True), ended.output
