"""aider and mini-swe-agent, each in its own environment, driven by the scripted loopback model."""

import json
import shlex
import subprocess
import sys

from tests.checkout import PROGRAMS
from tests.service import use, words

from .libraries import CACHE

PINS = {"aider-chat": "0.86.2", "mini-swe-agent": "2.4.6"}
MODEL = "anthropic/scripted"


def program(package, name):
    environment = CACHE / package
    if not (environment / "bin" / name).exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        subprocess.run([environment / "bin/pip", "install", "--quiet", f"{package}=={PINS[package]}"], check=True)
    return str(environment / "bin" / name)


def offline(checkout):
    """With the scripted model as their proxy, no other request can leave this machine."""
    url = checkout.service.url
    checkout.env |= {"ANTHROPIC_API_BASE": url, "HTTPS_PROXY": url, "HTTP_PROXY": url, "NO_PROXY": "127.0.0.1"}
    checkout.env |= {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "MSWEA_CONFIGURED": "true"}
    checkout.env |= {"MSWEA_COST_TRACKING": "ignore_errors"}


def aider_command(checkout):
    limits = {"max_input_tokens": 10**6, "max_output_tokens": 8000, "litellm_provider": "anthropic", "mode": "chat"}
    metadata = checkout.folder / "scratch/model.json"
    metadata.write_text(json.dumps({MODEL: limits}))
    return [
        *(program("aider-chat", "aider"), f"--model={MODEL}", f"--model-metadata-file={metadata}"),
        *("--edit-format=diff", "--yes-always", "--no-auto-commits", "--no-dirty-commits", "--no-gitignore"),
        *("--no-analytics", "--no-check-update", "--no-show-release-notes", "--no-show-model-warnings"),
        *("--no-detect-urls", "--no-auto-lint", "--max-chat-history-tokens=1000000"),
    ]


def search_and_replace(path, old, new):
    return f"{path}\n```\n<<<<<<< SEARCH\n{old}=======\n{new}>>>>>>> REPLACE\n```\n"


def aider(checkout, spec, path, edits, tests):
    replies = [search_and_replace(path, old, new) for old, new in edits]
    replies[0] += "".join(search_and_replace(name, "", text) for name, text in tests.items())
    checkout.script({"": [[words(reply)] for reply in replies]})
    offline(checkout)
    return [*aider_command(checkout), f"--test-cmd={PROGRAMS / 'pytest'}", "--auto-test", f"--message={spec}", path]


def mini_swe_agent(checkout, spec, path, edits, tests):
    def step(old, new):
        code = (
            f"p = __import__('pathlib').Path; p({path!r}).write_text(p({path!r}).read_text().replace({old!r}, {new!r}))"
        )
        code += "".join(f"; p({name!r}).write_text({text!r})" for name, text in tests.items())
        return [use("bash", command=f"python -c {shlex.quote(code)} && pytest")]

    submit = [use("bash", command="echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")]
    checkout.script({"": [*(step(old, new) for old, new in edits), submit]})
    offline(checkout)
    options = ("--yolo", "--exit-immediately", "-c", "mini.yaml", "-c", "environment.timeout=600")
    return [program("mini-swe-agent", "mini"), f"--model={MODEL}", f"--task={spec}", *options]
