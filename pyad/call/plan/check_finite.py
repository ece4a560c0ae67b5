"""`check_finite=True`: noticing a NaN or an infinity in a result, and finding where it began."""

import linecache
from collections.abc import Callable
from typing import Any

import numpy as np

from pyad import _core
from pyad.call._fast import Runner
from pyad.call.plan.compiler import Compiler
from pyad.call.plan.derivations import Derivation
from pyad.call.plan.variant import Variant
from pyad.errors import MemoryLimitError


class Watch:
    """Checks the results of a plan after each sweep, before anything is committed.

    `values` names the results of `f` that the call gives. `derive` applies the plan's operator.
    """

    def __init__(
        self,
        variant: Variant,
        function: _core.Function,
        values: dict[int, str],
        derive: Callable[[_core.Function], Derivation],
    ) -> None:
        self._variant, self._function = variant, function
        self._values, self._derive = values, derive

    def check(self, runner: Runner, has_derivatives: bool) -> None:
        """Raise `FloatingPointError` unless all is finite."""
        plan, names, parameters = runner.plan, dict(self._values), self._variant.spec.parameters
        if has_derivatives and plan.derivatives is not None:
            leaves, count = plan.derivatives.leaves, len(plan.function.results)
            for k, leaf in enumerate(leaves, count - len(leaves)):
                owner = f"`{parameters.spell(leaf.path)}`" if leaf.path else "one of the Params"
                names[k] = f"the derivative for {owner}"
        for k, name in names.items():
            if found := _first_non_finite(runner.result(k)):
                raise FloatingPointError(
                    f"`{parameters.function}` gives {found} in {name}.\n"
                    + self._origin(runner, list(names), has_derivatives)
                )

    def _origin(self, runner: Runner, results: list[int], has_derivatives: bool) -> str:
        """Run the sweeps again, with a shadow on every float."""
        if self._variant.recording.communicates:
            return "pyad can't look for its origin across MPI ranks. Run on one rank to find it."
        function = self._function.literal()
        sites: list[Any] = []
        derivation = self._derive(function) if has_derivatives else Derivation(function)

        def watched(function: _core.Function) -> _core.Function:
            function, sites[:] = function.watched(results)
            return function

        try:
            compiler = Compiler(self._variant, derivation, 0, watched)
            while True:
                program = compiler.current()
                arena = compiler.new_arena(program)
                failure = runner.repeat(arena, derivation.has_reverse)
                if not isinstance(failure, _core.TapeLimitError):
                    break
                compiler.outgrew(program)
        except MemoryLimitError:
            return "Finding its origin takes more memory. Raise `memory_limit`."
        site, index, is_input, *trips = arena.result(len(program.function.results) - 1).tolist()
        if failure is not None or site < 0:
            return "It did not arise again when pyad looked for it, so it may depend on rounding."
        advice = "Keep the operands there in the operation's domain, or mask them with np.where."
        if is_input:
            advice = self._blame_inputs(runner)
        return f"{self._describe(sites[site], index, trips, is_input=is_input)}\n{advice}"

    def _describe(self, site: Any, index: int, trips: list[int], *, is_input: bool) -> str:
        file, line, entry, is_derivative, shape, loops = site
        sweep = "reverse" if entry == _core.REVERSE else "forward"
        verb = "read" if is_input else "computed as a derivative" if is_derivative else "computed"
        text = f"It was first {verb} in the {sweep} sweep"
        if loops:
            unstaged = self._variant.recording.unstaged_trips
            counts = (k + unstaged.get(loop, 0) for k, loop in zip(trips, loops, strict=False))
            text += f", in iteration {', '.join(map(str, counts))} of the loop"
            text += "s (outermost first, from 0)" if len(loops) > 1 else " (from 0)"
        if shape:
            text += f", at index {_spelled(np.unravel_index(index, shape))}"
        if not file:
            return text + "."
        source = linecache.getline(file, line).strip()
        return f'{text}:\n  File "{file}", line {line}\n    {source}'

    def _blame_inputs(self, runner: Runner) -> str:
        recording, arrays = self._variant.recording, runner.binding.input_arrays()
        ports: list[Any] = [*recording.arrays, *recording.scalars]
        culprits = [
            f"`{self._variant.label(port.row)}` holds {found}"
            for port in ports
            if (found := _first_non_finite(arrays[port.input]))
        ]
        if not culprits:
            return f"It came in with the {runner.plan.direction_name}."
        return f"It came in with the inputs: {'; '.join(culprits)}."


def _first_non_finite(array: np.ndarray) -> str | None:
    if array.dtype.kind not in "fc" or (is_finite := np.isfinite(array)).all():
        return None
    index = np.unravel_index(np.argmin(is_finite), array.shape)
    return f"{array[index]} at index {_spelled(index)}" if index else str(array[index])


def _spelled(index: tuple[Any, ...]) -> str:
    return str(list(map(int, index)))
