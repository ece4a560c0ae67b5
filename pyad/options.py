"""The options that every operator takes."""

import contextlib
import ctypes
import difflib
import functools
import inspect
import numbers
import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any, TypedDict, TypeVar

from pyad.recording.recording import DEFAULT_SIZE_LIMIT
from pyad.support import cgroups
from pyad.support.convention import signature_of

_F = TypeVar("_F", bound=Callable[..., Any])

BACKENDS = ("compiled", "interpreted", "dynamic")

_UNITS = {"": 1, "b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", 1)
    for suffix, base in (("b", 1000), ("ib", 1024))
}


@dataclass(frozen=True)
class Options:
    backend: str = "compiled"
    strict: bool = True
    memory_limit: int | None = None
    threads: int | None = None
    progress: bool = False
    check_finite: bool = False
    size_limit: int = DEFAULT_SIZE_LIMIT


class OptionKeywords(TypedDict, total=False):
    """The keywords that become `Options`."""

    backend: str
    strict: bool
    memory_limit: int | str | None
    threads: int | None
    progress: bool
    check_finite: bool
    size_limit: int


_HELP = """\
Other Parameters
----------------
backend : {"compiled", "interpreted", "dynamic"}
    Machine code; the interpreter; or the interpreter with a new recording on every call.
strict : bool
    Whether a prep raises for other shapes, dtypes or structures, or else prepares again.
memory_limit : int or str, optional
    The bytes that the prep's arrays may take, such as "2 GiB". Loops are checkpointed to fit.
threads : int, optional
    Worker threads. By default PYAD_NUM_THREADS, else OMP_NUM_THREADS, else the usable cores.
progress : bool, default False
    Whether a long call shows a bar on standard error.
check_finite : bool, default False
    Whether a NaN or an infinity in a result raises `FloatingPointError`, with its origin.
size_limit : int, optional
    The most statements that a recording may have, which bounds unrolling.
"""

_OPERATORS_KEYWORDS = {
    "args_to_zero": "a pullback",
    "has_aux": "a gradient",
    "out": "a call of a prep, and of the one-shot forms",
    "outputs": "a pullback, a pushforward or a Jacobian",
    "seed": "a call of a pullback",
    "seeds": "a call of a pullback",
    "sparse": "a Jacobian or a Hessian",
    "tangent": "a call of a pushforward or `hvp`",
    "wrt": "the derivatives",
}


def documents_options(operator: _F) -> _F:
    """Let `help` show an operator's options, and a signature with no clutter of types."""
    signature = inspect.signature(operator)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    operator.__signature__ = inspect.Signature(bare)  # type: ignore[attr-defined]
    if operator.__doc__:
        text, heading, examples = inspect.cleandoc(operator.__doc__).partition("Examples\n-")
        operator.__doc__ = f"{text.rstrip()}\n\n{_HELP}\n{heading}{examples}".rstrip()
    return operator


def suggestion(word: str, known: Iterable[str]) -> str:
    """A question to end a message with, if `word` looks like a misspelling of a known one."""
    close = difflib.get_close_matches(word.lower(), set(known) - {word}, n=1, cutoff=0.65)
    return f" Did you mean `{close[0]}`?" if close else ""


def _unknown_option(name: str, f: Callable[..., Any] | None) -> TypeError:
    cause = f"`{name}` is not an option of pyad."
    way_out = f"To pass a keyword to the function itself, use functools.partial(f, {name}=...)."
    with contextlib.suppress(TypeError, ValueError):
        if f is not None and name in signature_of(f).parameters:
            return TypeError(f"{cause} {way_out}")
    if name in _OPERATORS_KEYWORDS:
        return TypeError(f"`{name}` is not an option here. It is for {_OPERATORS_KEYWORDS[name]}.")
    known = [*OptionKeywords.__annotations__, *_OPERATORS_KEYWORDS]
    hint = " Did you mean `wrt`?" if name in ("argnum", "argnums") else suggestion(name, known)
    return TypeError(f"{cause}{hint}\n{way_out}")


def parse_options(given: Mapping[str, Any], f: Callable[..., Any] | None = None) -> Options:
    """Validate the keywords that an operator on `f` was given."""
    given = dict(given)
    if unknown := given.keys() - {field.name for field in fields(Options)}:
        raise _unknown_option(min(unknown), f)
    given["memory_limit"] = _parse_bytes(given.get("memory_limit"))
    options = Options(**given)
    if options.backend not in BACKENDS:
        raise ValueError(
            f"`backend` must be one of {BACKENDS}, not {options.backend!r}."
            + suggestion(str(options.backend), BACKENDS)
        )
    for name in ("strict", "progress", "check_finite"):
        if getattr(options, name) not in (True, False):
            raise TypeError(f"`{name}` must be True or False, not {given[name]!r}.")
    if not (is_integer(options.size_limit) and options.size_limit > 0):
        raise ValueError(f"`size_limit` must be a positive int, not {options.size_limit!r}.")
    return options


def check_available(backend: str) -> bool:
    """Return whether `backend` can run here.

    Examples
    --------
    >>> pyad.check_available("interpreted"), pyad.check_available("gpu")
    (True, False)
    """
    if backend == "compiled":
        try:
            import llvmlite.binding  # noqa: F401
        except (ImportError, OSError):
            return False
    return backend in BACKENDS


def inplace_support(backend: str) -> bool:
    """Return whether `backend` differentiates functions that write into their arguments."""
    return backend in BACKENDS


def default_memory_limit() -> int:
    """Most of the machine's memory, the container's, or the address space that is left."""
    return min(_installed_memory(), _free_address_space()) // 5 * 4


def _free_address_space() -> int:
    """What `ulimit -v` allows, which batch systems set."""
    with contextlib.suppress(ImportError, OSError):
        import resource

        if (limit := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
            with open("/proc/self/statm") as file:
                return max(limit - int(file.read().split()[0]) * resource.getpagesize(), 0)
    return sys.maxsize


@functools.cache
def _installed_memory() -> int:
    limits = [sys.maxsize, *cgroups.memory_limits()]
    if sys.platform == "win32":
        # A MEMORYSTATUSEX, which starts with its own size. Its second word is `ullTotalPhys`.
        status = (ctypes.c_uint64 * 8)(64)
        if ctypes.WinDLL("kernel32").GlobalMemoryStatusEx(status):
            limits.append(status[1])
    else:
        with contextlib.suppress(OSError, ValueError):
            limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    return min(limits)


def is_integer(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def format_bytes(count: int) -> str:
    size = float(count)
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 1024:
            return f"{size:.4g} {unit}"
        size /= 1024
    return f"{size:.4g} TiB"


def _parse_bytes(limit: Any) -> int | None:
    if limit is None:
        return None
    if is_integer(limit) and limit >= 0:
        return int(limit)
    if isinstance(limit, str):
        match = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*([a-z]*)\s*", limit.lower())
        if match and match[2] in _UNITS:
            return int(float(match[1]) * _UNITS[match[2]])
    raise ValueError(
        f'`memory_limit` must be a number of bytes, or text such as "2 GiB", not {limit!r}.'
    )


def thread_count(threads: Any) -> int:
    """What `threads` stands for in this process."""
    if threads is not None:
        if not is_integer(threads) or threads < 1:
            raise ValueError(f"`threads` must be a positive int or None, not {threads!r}.")
        return int(threads)
    if own := os.environ.get("PYAD_NUM_THREADS", "").strip():
        if not own.isdecimal() or int(own) < 1:
            raise ValueError(f"PYAD_NUM_THREADS must be a positive int, not {own!r}.")
        return int(own)
    # OpenMP's is a list, for nested levels, and is not ours to reject.
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if outermost.isdecimal() and int(outermost) > 0:
        return int(outermost)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([cores or 1, *cgroups.core_limits()])
