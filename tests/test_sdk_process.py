"""The second process, which holds the SDK."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from pytest_agentloop.errors import Stopped, UsageError
from pytest_agentloop.models.claude import Claude
from pytest_agentloop.models.protocol import Request, TooLong, Transient
from pytest_agentloop.models.sdk_process import SdkProcess

from .checkout import DUMMY_KEY, eventually
from .service import Odd, Refusal, Service, words


@pytest.fixture
def process(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("ANTHROPIC_API_KEY", DUMMY_KEY)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "unset://nowhere")
    with contextlib.closing(SdkProcess()) as made:
        yield made


def ask(process, agent, progress=lambda news: None):
    request = Request(agent, "claude-sonnet-5-6", "Be brief.", [], [{"role": "user", "content": [words(agent)]}])
    return Claude("anthropic", process).reply(request, progress).content[-1]["text"]


def children():
    return [child for child in psutil.Process().children() if "sdk_main" in "".join(child.cmdline())]


def test_requests_overlap_and_errors_arrive_whole(process, monkeypatch, tmp_path):
    both, released = threading.Barrier(2, timeout=60), threading.Event()
    replies = {
        **{agent: [lambda heard: (both.wait(), [words(heard.agent * 100_000)])[1]] for agent in "ab"},
        "broken": [Odd("short", [words("half")])],
        "long": [Refusal(400, "invalid_request_error", "prompt is too long")],
        "poor": [Refusal(402, "billing_error")],
        "slow": [lambda heard: (released.wait(60), [words("late")])[1]],
    }
    (tmp_path / "sitecustomize.py").write_text("print('Welcome', end='', flush=True)\n")
    with contextlib.closing(Service(replies)) as service, ThreadPoolExecutor() as threads:
        process.start()
        monkeypatch.setenv("ANTHROPIC_BASE_URL", service.url)  # As a workflow may, once the process has started.
        assert list(threads.map(lambda agent: ask(process, agent), "ab")) == ["a" * 100_000, "b" * 100_000]
        with pytest.raises(Transient, match="ended early") as broken:
            ask(process, "broken")
        assert broken.value.usage.output > 0
        with pytest.raises(TooLong):
            ask(process, "long")
        with pytest.raises(Stopped, match="will not spend") as poor:
            ask(process, "poor")
        assert poor.value.status == "interrupted"

        def stop(news):
            if service.of("slow"):
                raise Stopped("cancelled", "Enough.")

        with pytest.raises(Stopped, match="Enough"):
            ask(process, "slow", stop)
        released.set()
    process.close()
    assert children() == []


def test_a_process_that_dies_is_replaced_and_a_broken_sdk_is_named(process, tmp_path):
    (tmp_path / "anthropic.py").write_text("import os\nos._exit(1)\n")
    with pytest.raises(Transient, match="has ended"):
        ask(process, "a")
    (tmp_path / "anthropic.py").write_text("import half_installed.part\n")
    with pytest.raises(UsageError, match=r"cannot be imported.*half_installed"):
        ask(process, "a")


def test_it_ends_with_a_killed_supervisor_even_while_it_imports(checkout):
    checkout.put({"../slow/anthropic.py": "import time\ntime.sleep(100)\n"})
    checkout.env["PYTHONPATH"] = str(checkout.folder / "slow")
    supervisor = checkout.spawn("agentloop", "run", "fix")
    eventually(lambda: "sdk_main" in "".join(checkout.running()))
    supervisor.kill()
    eventually(lambda: not checkout.running(), 30)
