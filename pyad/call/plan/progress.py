"""The bar that `progress=True` shows."""

import sys
import threading
from time import perf_counter
from typing import Any

_QUIET_SECONDS = 0.1
"""A call shows nothing until it has run this long, and then no more often than this."""
_WIDTH = 30


class ProgressBar(threading.local):
    """A progress bar on standard error, for the call in its `with` block."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._start: float | None = None
        self._drawn: float | None = None

    def __enter__(self) -> None:
        self._start, self._drawn = perf_counter(), None

    def __exit__(self, error: object, *_: object) -> None:
        if self._drawn is not None:
            if error is None:
                self._draw(1.0)
            print(file=sys.stderr, flush=True)
        self._start = None

    def report(self, inputs: list[Any], outputs: list[Any]) -> None:
        """The routine that the program calls."""
        if (
            self._start is not None
            and perf_counter() - (self._drawn or self._start) >= _QUIET_SECONDS
        ):
            self._draw(min(float(inputs[0]), 1.0))

    def _draw(self, fraction: float) -> None:
        assert self._start is not None
        self._drawn = perf_counter()
        bar = ("#" * round(_WIDTH * fraction)).ljust(_WIDTH, "-")
        line = f"\r{self._title} [{bar}] {fraction:4.0%} {self._drawn - self._start:.1f} s"
        print(line, end="", file=sys.stderr, flush=True)
