"""Guesses at the source of code that was typed at a prompt, or into a timed cell of a notebook.

Such code has a file name that many inputs share. The guesses come latest first, and most are
wrong: `source.find_definition` takes one only if it compiles to the code in hand.
"""

import ast
import linecache
import sys
from collections.abc import Iterator
from types import CodeType
from typing import Any

_TIMED = ("<timed exec>", "<timed eval>", "<magic-timeit>")
_PROMPTS = ("<stdin>", "<console>")
_MAGIC_CALLS = ("run_cell_magic", "run_line_magic")
_MOST_OPTION_WORDS = 8


def typed_texts(code: CodeType) -> Iterator[str]:
    """The inputs that `code` may have been compiled from."""
    if registered := getattr(linecache, "_getlines_from_code", None):  # from Python 3.13.3
        yield "".join(registered(code))
    if code.co_filename in _TIMED:
        yield from _timed_texts(code)
    elif code.co_filename in _PROMPTS:
        yield from _history_texts(code)


def quotable_name(filename: str, text: str) -> str:
    """A file name under which `linecache` has `text`, so that messages quote the right lines."""
    lines, number = text.splitlines(keepends=True), 1
    while linecache.getlines(name := f"{filename[:-1]} {number}>") not in ([], lines):
        number += 1
    linecache.cache[name] = len(text), None, lines, name
    return name


def _word(code: CodeType) -> str:
    """A word on the first lines of the definition."""
    return code.co_name.strip("<>")


def _timed_texts(code: CodeType) -> Iterator[str]:
    """IPython puts each cell in `linecache`, where a magic is a call with its text as a string."""
    get_shell = getattr(sys.modules.get("IPython"), "get_ipython", None)
    if get_shell and (shell := get_shell()):
        for entry in reversed(linecache.cache.copy().values()):
            if len(entry) == 4 and entry[1] is None:  # It has no file.
                yield from _magic_bodies("".join(entry[2]), _word(code), shell)


def _magic_bodies(cell: str, word: str, shell: Any) -> Iterator[str]:
    if word not in cell or not any(call in cell for call in _MAGIC_CALLS):
        return
    try:
        nodes = list(ast.walk(ast.parse(cell)))
    except (SyntaxError, ValueError):
        return
    for node in nodes:
        if isinstance(node, ast.Call) and getattr(node.func, "attr", None) in _MAGIC_CALLS:
            _, line, *body = (str(getattr(arg, "value", "")) for arg in [*node.args, None, None])
            # The statement on the magic's own line may follow options, as in `-n 10`.
            ends = [line.split(None, k)[-1] for k in range(_MOST_OPTION_WORDS) if word in line]
            for text in dict.fromkeys(text for text in (*body, *ends) if word in text):
                try:
                    transformed = shell.transform_cell(text)
                except (SyntaxError, RuntimeError):
                    continue
                yield transformed
                yield from _magic_bodies(transformed, word, shell)


def _history_texts(code: CodeType) -> Iterator[str]:
    """The statements in readline's history, which has an item for each line."""
    if (readline := sys.modules.get("readline")) is None:
        return
    count = readline.get_current_history_length()
    lines = [f"{readline.get_history_item(k + 1) or ''}\n" for k in range(count)]
    least = max(line or 0 for *_, line in code.co_lines())
    for start in reversed(range(count)):
        if not lines[start][0].isspace() and _word(code) in "".join(lines[start : start + least]):
            end = start + least
            while end < count and lines[end][0] in " \t#)]}":
                end += 1
            yield "".join(lines[start:end])
