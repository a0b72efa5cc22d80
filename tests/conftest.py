import contextlib

import pytest

pytest.register_assert_rewrite("tests.checkout")


@pytest.fixture
def checkout(tmp_path):
    from .checkout import Checkout

    with contextlib.closing(Checkout(tmp_path).with_shop().with_our_plugin_only()) as made:
        yield made
