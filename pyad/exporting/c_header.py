"""`NAME.h`, for C99 and C++."""

from collections.abc import Sequence

from pyad.exporting.interface import STATUSES, Function, Parameter
from pyad.exporting.names import comment_lines
from pyad.exporting.notes import Notes

_HEADER = """\
{notes}
#ifndef PYAD_EXPORTED_{name}_H
#define PYAD_EXPORTED_{name}_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

/* These are the values of pyad.h. A positive status is a check in the function that failed. */
enum {{
{statuses}
}};

/* The size of the work array. It keeps nothing from one call to the next. */
size_t {name}_work_bytes(void);

{functions}

/* The cause of a status, its place and a way out, in UTF-8. */
const char* {name}_message(int64_t status);

#ifdef __cplusplus
}}
#endif

#endif
"""


def c_header(name: str, functions: Sequence[Function], notes: Notes) -> str:
    return _HEADER.format(
        name=name,
        notes=_comment(notes),
        statuses=",\n".join(
            f"  {name.upper()}_STATUS_{word} = {k}" for word, k in STATUSES.items()
        ),
        functions="\n\n".join(map(_prototype, functions)),
    )


def _prototype(function: Function) -> str:
    notes = [[function.summary], [f"  {p.description}" for p in function.parameters]]
    if any(p.role != "args" for p in function.parameters):
        notes.append(["A null seed or tangent is zero, and a null result is dropped."])
    start = f"int64_t {function.name}("
    lines = [start + "void* work"]
    for declaration in map(_declaration, function.parameters):
        if len(lines[-1]) + len(declaration) < 96:
            lines[-1] += f", {declaration}"
        else:
            lines[-1:] = lines[-1] + ",", " " * len(start) + declaration
    return "\n".join([_comment(notes), *lines]) + ");"


def _declaration(p: Parameter) -> str:
    if p.is_value:
        return f"{p.type.c} {p.name}"
    return f"{'' if p.is_written else 'const '}{p.type.c}* {p.name}"


def _comment(notes: Notes) -> str:
    paragraphs = (
        "\n   ".join(line for text in note for line in comment_lines(text))
        for note in notes
        if note
    )
    return "/* " + "\n\n   ".join(paragraphs) + " */"
