"""Turn a spec into tested, committed code. Workflow authors import `pytest_agentloop.api`.

Workers import this package before pytest starts, hence: PYTEST_DONT_REWRITE
"""
