"""Cleaning up in a way that Ctrl-C can't cut short."""

from collections.abc import Callable
from typing import TypeVar

_T = TypeVar("_T")


def with_cleanup(job: Callable[[], _T], clean: Callable[[], object]) -> _T:
    """Give `job()`, and then `clean()`, which must do no harm when repeated.

    A context manager would not do: Python looks for signals as it enters `__exit__`.
    """
    try:
        return job()
    finally:
        try:
            clean()
        except BaseException:
            clean()
            raise
