"""Timing the product on a scratch project, through each of its interfaces."""

import asyncio
import contextlib
import tempfile
import time
from pathlib import Path

import psutil

from tests.checkout import PROGRAMS, Checkout
from tests.shop import BAD, GOOD, SPEC, attempt, team

IMPLEMENT = ("pytest", "--agent-implement", SPEC)


@contextlib.contextmanager
def fresh(make=lambda folder: Checkout(folder).with_shop()):
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(make(Path(folder))) as checkout:
        yield checkout


def timed(checkout, *command, code=0):
    """Also leaves the peak memory of that process and its SDK process, in MB, in `checkout.peak`."""
    began, process, checkout.peak = time.monotonic(), checkout.spawn(*command), 0
    watched, look = psutil.Process(process.pid), began + 1
    while process.poll() is None:
        if time.monotonic() > look:  # Listing processes is slow.
            checkout.peak, look = max(checkout.peak, _megabytes(watched)), time.monotonic() + 0.25
        time.sleep(0.001 if time.monotonic() - began < 1 else 0.02)
    seconds, ended = time.monotonic() - began, checkout.wait(process)
    assert ended.code == code, ended.output[-3000:]
    return seconds


def _megabytes(supervisor):
    total = 0
    with contextlib.suppress(psutil.Error):
        total += supervisor.memory_info().rss
        total += sum(child.memory_info().rss for child in supervisor.children() if "sdk_main" in str(child.cmdline()))
    return total / 1e6


def one_repair(checkout, delay=0.0):
    checkout.script(team(attempt(BAD), attempt(GOOD)), delay)
    return timed(checkout, *IMPLEMENT)


def sent(checkout):
    return sum(heard.uncached for heard in checkout.service.heard) / 1000


def over_mcp(checkout, tool, **arguments):
    from mcp import Client, StdioServerParameters

    async def call():
        env = {**checkout.env, "ANTHROPIC_BASE_URL": checkout.service.url}
        server = StdioServerParameters(command=str(PROGRAMS / "agentloop"), args=["mcp"], env=env, cwd=checkout.root)
        async with Client(server) as client:
            await client.list_tools()
            began = time.monotonic()
            assert not (await client.call_tool(tool, arguments)).is_error
            return time.monotonic() - began

    return asyncio.run(call())
