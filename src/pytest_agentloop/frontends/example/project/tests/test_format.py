from durations import format_duration


def test_mixed_units():
    assert format_duration(5400) == "1h30m"


def test_zero():
    assert format_duration(0) == "0s"
