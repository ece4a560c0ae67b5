"""What runs on the host when JAX calls back: a pure function's value, or one of its sweeps.

Only arrays pass from a compiled forward pass to its derivatives, so a `SavedForward` travels as a
*token*: the number of its `ForwardInputs`, and its serial. Under `vmap`, the token and every
operand have the same leading axes of members.
"""

import itertools
import weakref
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import numpy as np

from pyad.call.run.saved_forward import ForwardInputs, SavedForward
from pyad.errors import PreparationMismatchError, UnsupportedError
from pyad.interop.pure import PureFunction, members_of, numeric_leaves, stacked
from pyad.interop.sweeps import Sweep

MOST_INPUT_BYTES = 2**28
"""JAX never says when it is done with a token, so past this the oldest inputs are dropped."""

NO_TOKEN = np.zeros(4, np.uint32)  # two 64-bit numbers, whether or not JAX has those


class _Tokens:
    """A registry of saved sweeps. They share inputs unless `f` has effects or reads changes."""

    def __init__(self) -> None:
        self._numbers: weakref.WeakKeyDictionary[ForwardInputs, int] = weakref.WeakKeyDictionary()
        self._held: OrderedDict[int, ForwardInputs] = OrderedDict()
        self._count, self._bytes = itertools.count(1), 0

    def token(self, saved: SavedForward) -> np.ndarray:
        forward_inputs = saved.forward_inputs
        if self._numbers.get(forward_inputs) not in self._held:
            number = self._numbers[forward_inputs] = next(self._count)
            self._held[number] = forward_inputs
            self._bytes += forward_inputs.own_bytes
            while self._bytes > MOST_INPUT_BYTES and len(self._held) > 8:
                self._bytes -= self._held.popitem(last=False)[1].own_bytes
        self._held.move_to_end(self._numbers[forward_inputs])
        return np.array([self._numbers[forward_inputs], saved.serial], np.uint64).view(np.uint32)

    def saved(self, token: np.ndarray) -> SavedForward:
        number, serial = np.array(token).view(np.uint64).tolist()
        if number not in self._held:
            raise UnsupportedError(
                "pyad no longer has the random draws or the other arguments of this forward pass, "
                "for too many others have come since.\nPass what changes from use to use in `wrt`."
            )
        return SavedForward(self._held[number], serial)


class Host:
    """The host callbacks. They take arrays of the dtypes that JAX has."""

    def __init__(self, pure: PureFunction) -> None:
        self.pure, self._tokens = pure, _Tokens()
        self.outputs = numeric_leaves(pure.example_value)
        self.floats = {k: a for k, a in self.outputs.items() if a.dtype.kind in "fc"}

    def value(self, taped: bool, *arrays: np.ndarray) -> list[np.ndarray]:
        """A token, and the numeric leaves of the outputs."""
        batch = self.pure.batch_of(arrays[0].shape)
        rows = [
            [self._tokens.token(saved) if taped else NO_TOKEN, *self._outputs_in(value)]
            for saved, value in self.pure.run_each(members_of(arrays, batch), taped=taped)
        ]
        return stacked(rows, batch)

    def sweep(self, sweep: Sweep, token: np.ndarray, *operands: np.ndarray) -> list[np.ndarray]:
        batch = token.shape[:-1]
        saved = [self._tokens.saved(row) for row in token.reshape(-1, len(NO_TOKEN))]
        pairs = zip(saved, members_of(operands, batch), strict=True)
        rows = self.pure.sweep_each(sweep, saved, [self._own(sweep, *pair) for pair in pairs])
        if not sweep.is_reverse:
            rows = list(map(self._every_tangent, saved, rows))
        return stacked(rows, batch)

    def _outputs_in(self, value: Any) -> list[np.ndarray]:
        found = numeric_leaves(value)
        if found.keys() != self.outputs.keys() or not all(
            found[k].shape == a.shape and np.can_cast(found[k].dtype, a.dtype, "same_kind")
            for k, a in self.outputs.items()
        ):
            raise PreparationMismatchError(
                f"The outputs of `{self.pure.spec.parameters.function}` have changed their shapes "
                "or dtypes, which JAX holds fixed.\nReturn or fill arrays of a fixed shape."
            )
        return [found[label] for label in self.outputs]

    # A branch may have given an int in place of a float, and that has no derivative.

    def _own(self, sweep: Sweep, saved: SavedForward, operands: Sequence[Any]) -> list[np.ndarray]:
        """The operands that the variant takes, in its dtypes."""
        leaves = self.pure.leaves * 2**sweep.order
        z = [np.asarray(a, leaf.layout.dtype) for a, leaf in zip(operands, leaves, strict=False)]
        if sweep.is_reverse:
            seeds = dict(zip(self.floats, operands[len(z) :], strict=True))
            outputs = saved.forward_inputs.variant.outputs.leaves
            z += [np.asarray(seeds[leaf.label], leaf.layout.dtype) for leaf in outputs]
        return z

    def _every_tangent(self, saved: SavedForward, found: Sequence[Any]) -> list[np.ndarray]:
        labels = (leaf.label for leaf in saved.forward_inputs.variant.outputs.leaves)
        tangents = dict(zip(labels, found, strict=True))
        return [tangents.get(label, zeros) for label, zeros in self.floats.items()]
