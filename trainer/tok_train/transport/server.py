"""Keeps to as many connections as a server accepts."""

import math
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from tok_train.runtime import retries
from tok_train.runtime.retries import is_outage, retry_after

T = TypeVar("T")

# A refusal may have been a passing fault, so one more connection is allowed after each such time.
_SECONDS_TO_GROW = 5


class Server:
    """Has no limit until the server refuses a connection. Those then open become the limit."""

    def __init__(self) -> None:
        self._open, self._limit = 0, math.inf
        self._refused_at = self._delivered_at = time.monotonic()
        self._released = threading.Condition()

    def connect(self, request: Callable[[], T]) -> T:
        """Call `request` once there is room. If it works, `release` must follow.

        A refusal while other connections deliver is no outage, so it only means waiting longer.
        """
        while True:
            with self._released:
                while not self._has_room():
                    self._released.wait(_SECONDS_TO_GROW / 5)
                self._open += 1
            try:
                return request()
            except BaseException as error:
                others = self.release(was_refused=is_outage(error))
                is_alive = time.monotonic() - self._delivered_at < retries.STALL_SECONDS
                is_crowded = is_outage(error) and others and is_alive
                if not is_crowded or retry_after(error) > _SECONDS_TO_GROW:
                    raise
                time.sleep(retry_after(error))

    def note_delivery(self) -> None:
        self._delivered_at = time.monotonic()

    def release(self, was_refused: bool = False) -> int:
        """Returns how many connections stay open."""
        with self._released:
            self._open -= 1
            if was_refused:
                self._limit, self._refused_at = max(self._open, 1), time.monotonic()
            self._released.notify()
            return self._open

    def _has_room(self) -> bool:
        return self._open < self._limit + (time.monotonic() - self._refused_at) // _SECONDS_TO_GROW
