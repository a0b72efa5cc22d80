"""Settings under which a property test tries the same few examples everywhere, however slow the machine."""

from hypothesis import HealthCheck, settings


def examples(number):
    return settings(
        max_examples=number, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
    )
