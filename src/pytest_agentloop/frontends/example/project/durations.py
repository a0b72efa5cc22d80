"""Durations as people write them."""

UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


def format_duration(seconds):
    parts = []
    for unit, size in UNITS.items():
        amount, seconds = divmod(seconds, size)
        if amount:
            parts.append(f"{amount}{unit}")
    return "".join(parts) or "0s"
