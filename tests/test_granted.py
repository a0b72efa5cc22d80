"""Landlock only allows, so rules that bar a folder are turned into grants of all that is around it."""

from pathlib import Path

import pytest

from pytest_agentloop.sandbox.system import granted


@pytest.fixture
def grants(tmp_path):
    for folder in ("work/checkout/cache", "work/beside", "work/checkout-2", "other"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "link").symlink_to("work/checkout")

    def of(rules, *levels):
        paths = granted({str(tmp_path / path): level for path, level in rules.items()}, levels)
        return {Path(path).relative_to(tmp_path).as_posix() for path in paths}

    return of


def test_a_folder_that_holds_nothing_barred_is_granted_whole(grants):
    assert grants({".": "write", "work/checkout": "read"}, "read", "write") == {".", "work/checkout"}


def test_around_a_barred_folder_all_is_granted_but_links(grants):
    assert grants({".": "write", "work/checkout": "read"}, "write") == {"other", "work/beside", "work/checkout-2"}


def test_a_folder_inside_a_barred_one_can_be_granted(grants):
    assert grants({"work/checkout": "hidden", "work/checkout/cache": "write"}, "write") == {"work/checkout/cache"}


def test_a_barred_folder_that_does_not_exist_yet_cannot_be_made(grants):
    assert grants({"other": "write", "other/later": "hidden"}, "write") == set()
