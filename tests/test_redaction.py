"""Which values are secret, and that none of their spellings gets through. All of them are made up."""

import html
import json
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_agentloop.redaction import Secrets, is_key_file, sounds_secret

from .properties import examples

VALUE = "made-up-0123456789"


@pytest.mark.parametrize("name", ["API_KEY", "github_token", "DB_PASSWORD", "SENTRY_DSN", "client.secret"])
def test_a_name_that_sounds_secret(name):
    assert sounds_secret(name)


@pytest.mark.parametrize("name", ["KEYBOARD", "MAX_TOKENS", "TOKENIZER", "PATH", "SSH_AUTH_SOCK", "TOKEN_FILE"])
def test_a_name_that_does_not(name):
    assert not sounds_secret(name)


def test_key_files_are_known_by_name_and_their_samples_are_not():
    assert all(map(is_key_file, [".env", "app/.ENV.local", "tls/site.pem", "secrets.yml", "secrets.yaml"]))
    assert not any(map(is_key_file, [".env.example", "environment.py", "keys.py", "monkey"]))


@examples(50)
@given(middle=st.text("a\"'\\<&/ é%", max_size=6))
def test_every_spelling_is_hidden_and_can_be_restored(middle):
    value = f"0123{middle}4567"
    secrets = Secrets({"API_KEY": value})
    text = " | ".join([value, repr(value), json.dumps(value), html.escape(value), quote(value, safe="")])
    assert "0123" not in secrets.hide(text)
    assert secrets.reveal(secrets.hide(text)) == text


def test_the_ends_that_pytest_leaves_of_a_long_value_are_hidden():
    hidden = Secrets({"API_KEY": VALUE}).hide(f"assert '{VALUE[:8]}...{VALUE[-7:]}' == ''")
    assert hidden == "assert '[secret:API_KEY]...[secret:API_KEY]' == ''"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".env", f"export ANYTHING='{VALUE}'\n".encode()),
        (".env", f"TOKEN={VALUE}\n".encode("utf-16")),
        (".env", b"NAME=\xff\n" + f"TOKEN={VALUE}\n".encode()),
        ("local.toml", f'[db]\npassword = "{VALUE}"\n'.encode()),
        ("local.yaml", f"db:\n  - api_key: {VALUE}  # Ours\n".encode()),
        ("local.json", json.dumps({"port": 1, "token": VALUE}).encode()),
        ("local.py", f"SETTINGS['SECRET_KEY'] = '{VALUE}'\n".encode()),
        ("local.ini", f"url = postgres://shop:{VALUE}@db/shop\n".encode()),
    ],
)
def test_a_value_in_a_settings_file_is_hidden(tmp_path, name, text):
    (tmp_path / name).write_bytes(text)
    assert Secrets({}, [tmp_path / name]).hide(VALUE).startswith("[secret:")


def test_only_a_doubtful_value_is_left_alone_because_the_code_has_it():
    secrets = Secrets({"DB_PASSWORD": "postgres", "API_KEY": VALUE, "PIN_KEY": "123"}, public=lambda values: values)
    assert secrets.hide(f"postgres 123 {VALUE}") == "postgres 123 [secret:API_KEY]"


def test_keys_and_nested_values_are_hidden():
    hidden = Secrets({"API_KEY": VALUE}).hide_all({VALUE: [(VALUE, 1)]})
    assert hidden == {"[secret:API_KEY]": [["[secret:API_KEY]", 1]]}
