"""The evaluation's baseline: one agent with a shell. Its commands are not confined, so use a disposable machine."""

import contextlib
import os
import signal
import subprocess
import tempfile
from collections import Counter

import anthropic
import genai_prices

MAX_REQUESTS = 40
MAX_SECONDS = 120
MAX_OUTPUT = 30_000
PROMPT = """\
You are an experienced software engineer. Resolve the report below in the git repository that is your working directory.

Read the relevant code and reproduce the fault. Fix its cause, with a change that the maintainers would merge: small, in
the project's style, right for the related cases, and breaking nothing that works today. Add tests for it. Run the suite
with `{suite}`, and call `finish` once it passes. You need not commit.

The project is importable as it is. Work from this repository alone: install nothing, and consult no other release.
You may make several tool calls in one reply; they run in order."""


def _tool(name, description, argument):
    schema = {"type": "object", "properties": {argument: {"type": "string"}}, "required": [argument]}
    return {"name": name, "description": description, "input_schema": schema}


TOOLS = [
    _tool(
        "bash",
        f"Run a command in a new shell at the repository's root, for at most {MAX_SECONDS} seconds. "
        f"Output over {MAX_OUTPUT} characters loses its middle.",
        "command",
    ),
    _tool("finish", "End the work, with a short summary of the change.", "summary"),
]


def bash(command, root, env):
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        process = subprocess.Popen(["bash", "-c", command], cwd=root, env=env, start_new_session=True, **streams)
        try:
            ending = f"[exit code {process.wait(MAX_SECONDS)}]"
        except subprocess.TimeoutExpired:
            ending = f"[stopped after {MAX_SECONDS} seconds]"
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        log.seek(0)
        output = log.read(1000 * MAX_OUTPUT)
    if len(output) > MAX_OUTPUT:
        output = f"{output[: MAX_OUTPUT // 2]}\n[output cut]\n{output[-MAX_OUTPUT // 2 :]}"
    return f"{output}\n{ending}"


def answer(call, root, env):
    if call.name == "bash" and isinstance(call.input.get("command"), str):
        text = bash(call.input["command"], root, env)
    else:
        text = "Finished." if call.name == "finish" else "Call bash with a command, or finish."
    return {"type": "tool_result", "tool_use_id": call.id, "content": text}


def ask(client, model, system, messages):
    with client.messages.stream(
        model=model,
        max_tokens=64_000,
        system=system,
        tools=TOOLS,
        messages=messages,
        cache_control={"type": "ephemeral"},
        extra_headers={"X-Agentloop-Agent": "shell"},
    ) as stream:
        return stream.get_final_message()


def tokens(usage):
    read, written = usage.cache_read_input_tokens or 0, usage.cache_creation_input_tokens or 0
    return {
        "input_tokens": usage.input_tokens + read + written,
        "cache_read_tokens": read,
        "cache_write_tokens": written,
        "output_tokens": usage.output_tokens,
    }


def cost(model, usages):
    try:
        prices = [genai_prices.calc_price(genai_prices.Usage(**u), model, provider_id="anthropic") for u in usages]
    except LookupError:
        return None
    return float(sum(price.total_price for price in prices))


def work(spec, suite, root, env, model):
    """Runs the agent to its end. Returns its figures and its conversation."""
    client, usages, finished = anthropic.Anthropic(timeout=1200), [], False
    system, messages = PROMPT.format(suite=suite), [{"role": "user", "content": spec}]
    while not finished and len(usages) < MAX_REQUESTS:
        reply = ask(client, model, system, messages)
        usages.append(tokens(reply.usage))
        calls = [block for block in reply.content if block.type == "tool_use"]
        if reply.stop_reason != "tool_use" or not calls:
            messages.append({"role": "user", "content": "Nothing ran. Answer with complete calls to bash or finish."})
            continue
        messages.append({"role": "assistant", "content": [block.to_dict() for block in reply.content]})
        messages.append({"role": "user", "content": [answer(call, root, env) for call in calls]})
        finished = any(call.name == "finish" for call in calls)
    figures = {
        "status": "finished" if finished else "out of requests",
        "requests": len(usages),
        "cost_usd": cost(model, usages),
        "tokens": sum(map(Counter, usages), Counter()),
    }
    return figures, messages
