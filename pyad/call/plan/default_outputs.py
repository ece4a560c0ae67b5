"""What `outputs` means when it is not given, which depends on what `f` turns out to write."""

from dataclasses import replace
from typing import Any

from pyad.call.arguments.selection import RETURN
from pyad.call.plan.prep_spec import PrepSpec
from pyad.errors import NotDifferentiableError
from pyad.recording.recording import Recording
from pyad.recording.sources import NO_PARENT, Accessor
from pyad.support.pytree import is_float, walk


def settled(spec: PrepSpec, writes_first: bool, returned: object) -> PrepSpec:
    """`spec`, with certain outputs in place of its guess. `returned` may be an example value."""
    name, names = spec.parameters.function, spec.parameters.given
    outputs = spec.outputs
    if outputs.roots == [RETURN]:
        if writes_first:
            raise ValueError(
                f"`{name}` writes its one argument, so pyad can't tell what its result is.\n"
                f'Pass outputs=0 and wrt=0 for `{names[0]}`, or outputs="return".'
            )
    elif not writes_first and any(is_float(leaf) for _, leaf in walk(returned)):
        if len(names) > 1:
            raise NotDifferentiableError(
                f"`{name}` returns floats, and never writes `{names[0]}`, which is the output by "
                'default.\nPass outputs="return" to differentiate the returned value.'
            )
        outputs = spec.parameters.outputs(RETURN)
    return replace(spec, outputs=outputs, guesses_outputs=False)


def writes_first_argument(recording: Recording) -> bool:
    """Whether `f` writes to an array, or stores to an object, under its first argument."""
    rows = recording.sources.entries

    def is_under_it(row: int) -> bool:
        while rows[row].parent != NO_PARENT:
            row = rows[row].parent
        return rows[row].access is Accessor.ARGUMENT and rows[row].key == 0

    changes: list[Any] = [*recording.stores, *(a for a in recording.arrays if a.written)]
    return any(change.is_output or is_under_it(change.source) for change in changes)
