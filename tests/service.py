"""A scripted Messages API on loopback, so that tests go through the real SDK."""

import hashlib
import json
import threading
import time
from collections import defaultdict
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def use(tool, /, **inputs):
    return {"type": "tool_use", "name": tool, "input": inputs}


def words(text):
    return {"type": "text", "text": text}


def done(summary="Done."):
    return use("finish", summary=summary)


@dataclass
class Refusal:
    """An HTTP error."""

    status: int
    kind: str
    message: str = "no"


@dataclass
class Odd:
    """A reply with another stop reason, or one whose stream is `dropped`, `short`, `garbled` or has an `error`."""

    how: str
    blocks: list = field(default_factory=list)
    prompt_tokens: int | None = None


def _bare(block):
    return json.dumps({key: value for key, value in block.items() if key != "cache_control"})


@dataclass
class Heard:
    agent: str
    path: str
    body: dict
    uncached: int = 0
    repeat: bool = False

    @property
    def blocks(self):
        system = self.body.get("system") or []
        system = [words(system)] if isinstance(system, str) else system
        contents = (message["content"] for message in self.body["messages"])
        turns = [block for content in contents for block in ([words(content)] if isinstance(content, str) else content)]
        return [*self.body.get("tools", []), *system, *turns]

    @property
    def size(self):
        return sum(len(_bare(block)) for block in self.blocks)

    @property
    def everything(self):
        return self._plain(self.blocks)

    @property
    def latest(self):
        return self._plain(self.body["messages"][-1]["content"])

    @staticmethod
    def _plain(blocks):
        return "\n".join(str(block.get("text") or block.get("content") or block.get("input") or "") for block in blocks)

    def digests(self):
        """One for each prefix of the prompt."""
        running = hashlib.sha256()
        for block in self.blocks:
            running.update(b"" if block.get("type") == "thinking" else _bare(block).encode())
            yield running.hexdigest()

    def mistakes(self):
        """What the real service would answer with 400."""
        messages, digests = self.body["messages"], ["", *self.digests()]
        for before, block in zip(digests, self.blocks, strict=False):
            if block.get("type") == "thinking" and block["signature"] != before:
                yield "the history changed under a thinking block"
            if block.get("type") == "text" and not block["text"].strip():
                yield "empty text"
        for reply, answer in zip(messages[1::2], messages[2::2], strict=False):
            if isinstance(reply["content"], list):
                asked = sorted(block["id"] for block in reply["content"] if block["type"] == "tool_use")
                if asked != sorted(block.get("tool_use_id", "") for block in answer["content"][: len(asked)]):
                    yield "a tool call has no result"
        if sum("cache_control" in block for block in self.blocks) > 4:
            yield "too many cache marks"


class Service(ThreadingHTTPServer):
    """Each agent gets its own replies in order, then finishes with no edits. A repeated request gets the same reply."""

    request_queue_size = 128

    def __init__(self, script=None, delay=0.0):
        super().__init__(("127.0.0.1", 0), Handler)
        self.script = defaultdict(list, {agent: list(replies) for agent, replies in (script or {}).items()})
        self.delay, self.heard, self.mistakes = delay, [], []
        self.url = f"http://127.0.0.1:{self.server_port}"
        self._given, self._cached = {}, set()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def handle_error(self, request, address):
        """Clients get killed in mid-request."""

    def close(self):
        self.shutdown()
        self.server_close()

    def of(self, agent):
        return [heard for heard in self.heard if heard.agent == agent]

    def answer(self, heard):
        digests, blocks = list(heard.digests()), heard.blocks
        hit = max((index + 1 for index, digest in enumerate(digests) if digest in self._cached), default=0)
        heard.uncached = sum(len(_bare(block)) for block in blocks[hit:])
        key = (heard.agent, digests[-1])
        heard.repeat = key in self._given
        self.heard.append(heard)
        self.mistakes += heard.mistakes()
        reply = self._given.get(key)
        if reply is None:
            reply = self.script[heard.agent].pop(0) if self.script[heard.agent] else [done("Nothing more.")]
            reply = reply(heard) if callable(reply) else reply
        if isinstance(reply, list):
            self._given[key] = reply
        time.sleep(self.delay)
        self._cached.update(digest for digest, block in zip(digests, blocks, strict=True) if "cache_control" in block)
        return reply, digests[-1]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        heard = Heard(self.headers.get("x-agentloop-agent", ""), self.path, body)
        reply, signature = self.server.answer(heard)
        if isinstance(reply, Refusal):
            error = {"type": "error", "error": {"type": reply.kind, "message": reply.message}}
            return self.respond(reply.status, json.dumps(error), "application/json")
        odd = reply if isinstance(reply, Odd) else Odd("", reply)
        blocks = [
            {**block, "id": f"call_{signature[:8]}_{index}"} if "input" in block else block
            for index, block in enumerate(odd.blocks)
        ]
        stop = odd.how or ("tool_use" if any("input" in block for block in blocks) else "end_turn")
        usage = {"input_tokens": odd.prompt_tokens or heard.uncached // 4, "output_tokens": len(str(blocks)) // 4}
        usage["cache_read_input_tokens"] = 0 if odd.prompt_tokens else (heard.size - heard.uncached) // 4
        message = {"id": "reply", "type": "message", "role": "assistant", "model": body.get("model"), "usage": usage}
        if not body.get("stream"):
            return self.respond(
                200, json.dumps({**message, "content": blocks, "stop_reason": stop}), "application/json"
            )
        thinking = [{"type": "thinking", "thinking": "", "signature": signature}] * bool(heard.agent)
        events = [{"type": "message_start", "message": {**message, "content": [], "stop_reason": None}}]
        for index, block in enumerate(thinking + blocks):
            events += [{**event, "index": index} for event in self.pieces(block)]
        ending = [{"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}, {"type": "message_stop"}]
        error = [{"type": "error", "error": {"type": "overloaded_error", "message": "busy"}}]
        events = {"dropped": events, "short": events, "error": events + error, "garbled": events[1:]}.get(
            odd.how, events + ending
        )
        stream = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
        return self.respond(200, stream, "text/event-stream", short_by=50 * (odd.how == "dropped"))

    @staticmethod
    def pieces(block):
        start, deltas = block, []
        if "input" in block:
            start, deltas = (
                {**block, "input": {}},
                [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}],
            )
        elif "text" in block:
            start, deltas = words(""), [{"type": "text_delta", "text": block["text"]}]
        yield {"type": "content_block_start", "content_block": start}
        yield from ({"type": "content_block_delta", "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop"}

    def respond(self, status, text, kind, short_by=0):
        data = text.encode()
        self.send_response(status)
        for name, value in {"content-type": kind, "content-length": len(data) + short_by, "retry-after-ms": 5}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)
        self.close_connection = bool(short_by)
