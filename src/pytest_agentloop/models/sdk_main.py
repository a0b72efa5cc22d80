"""The process that holds the SDK. It answers each order in a thread, and ends when the supervisor does."""

import contextlib
import gc
import importlib
import os
import pickle
import queue
import sys
import threading
import traceback
from typing import IO

from ..errors import Failed, Stopped, UsageError
from .protocol import Replier, TooLong, Transient, Unbound
from .sdk_process import GREETING, News, Order

_EXPECTED = (Failed, Stopped, UsageError, TooLong, Transient, Unbound)


class _Withdrawn(BaseException):
    pass


class Server:
    def __init__(self, pipe: IO[bytes]) -> None:
        self._pipe = pipe
        self._wanted: set[int] = set()
        self._clients: dict[str, Replier] = {}
        self._lock = threading.Lock()

    def take(self, order: Order) -> None:
        if order.backend:
            self._wanted.add(order.number)
            threading.Thread(target=self._answer, args=[order], daemon=True).start()
        else:
            self._wanted.discard(order.number)

    def _client(self, order: Order) -> Replier:
        try:
            from .sdk import Client
        except ImportError as error:
            raise UsageError(f"The anthropic SDK cannot be imported: {error}") from None
        with self._lock:
            if order.backend not in self._clients:
                os.environ.update(order.env)
                self._clients[order.backend] = Client(order.backend)
            return self._clients[order.backend]

    def _answer(self, order: Order) -> None:
        def progress(news: str) -> None:
            if order.number not in self._wanted:
                raise _Withdrawn
            self._send(News(order.number, "progress", news))

        try:
            client = self._client(order)
            progress("")
            self._send(News(order.number, "result", order.request and client.reply(order.request, progress)))
        except _Withdrawn:
            pass
        except _EXPECTED as error:
            self._send(News(order.number, "error", error))
        except BaseException:
            self._send(News(order.number, "error", RuntimeError(traceback.format_exc())))

    def _send(self, news: News) -> None:
        with contextlib.suppress(OSError):
            self._pipe.write(pickle.dumps(news))
            self._pipe.flush()


def _listen(orders: queue.SimpleQueue[Order]) -> None:
    with contextlib.suppress(EOFError, pickle.UnpicklingError):
        while order := pickle.load(sys.stdin.buffer):
            orders.put(order)
    os._exit(0)


def main() -> None:
    pipe = open(os.dup(1), "wb")  # noqa: SIM115 - open until the process ends
    os.dup2(2, 1)
    pipe.write(GREETING)
    orders: queue.SimpleQueue[Order] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=[orders], daemon=True).start()
    gc.disable()  # The import makes a great many objects, and none of them garbage.
    with contextlib.suppress(Exception):  # Each order meets the same error, and reports it.
        importlib.import_module(f"{__package__}.sdk")
    gc.freeze()
    gc.enable()
    server = Server(pipe)
    while True:
        server.take(orders.get())


if __name__ == "__main__":
    main()
