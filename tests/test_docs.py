"""The docs' examples run, and the docs agree with the code."""

import re
import shlex
import tomllib
from pathlib import Path

import pytest

from pytest_agentloop import options
from pytest_agentloop.config import Settings
from pytest_agentloop.frontends import cli
from pytest_agentloop.workflows import harness_file

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text("utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def blocks(language, page="*"):
    texts = (text for path, text in PAGES.items() if path.match(page))
    return [block for text in texts for block in re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)]


def test_the_workflow_passes_the_test_that_is_shown_for_it(checkout):
    namespace = {"__name__": "docs"}
    exec("\n".join(blocks("python", "workflows.md")), namespace)
    namespace["test_audit"](checkout.root)
    assert checkout.committed() == {"version.py"}


def test_settings_are_valid_and_the_defaults_are_complete():
    tables = [tomllib.loads(block)["tool"]["agentloop"] for block in blocks("toml", "settings.md") + blocks("toml")]
    assert tables[0] == Settings().model_dump(exclude={"agents"})
    assert all(map(Settings.model_validate, tables))


def test_the_harness_is_valid():
    assert harness_file.parse("docs", *blocks("json", "harness.md")).workflow.loops


def test_commands_parse():
    lines = [line for block in blocks("console") for line in block.splitlines() if line.startswith("agentloop ")]
    assert lines
    assert all(cli.parser().parse_args(shlex.split(line)[1:]).verb for line in lines)


def test_the_flags_in_the_docs_are_exactly_those_that_exist():
    assert set(re.findall(r"--agent-([a-z-]+)", "".join(PAGES.values()))) == set(options.ALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#]+)", PAGES[page])
    assert [target for target in targets if not (page.parent / target).exists()] == []
