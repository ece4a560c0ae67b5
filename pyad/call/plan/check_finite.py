"""`check_finite=True`: noticing a NaN or an infinity in a result, and finding where it began."""

import linecache
from dataclasses import replace
from typing import Any

import numpy as np

from pyad import _core
from pyad.call._fast import Runner
from pyad.call.plan.compiler import Compiler
from pyad.call.plan.plans import Plan
from pyad.call.plan.variant import Variant
from pyad.errors import MemoryLimitError
from pyad.recording.call_paths import unnumbered


def require_finite(runner: Runner, has_derivatives: bool) -> None:
    """Raise `FloatingPointError` unless all that the latest sweeps would commit is finite."""
    plan, parameters = runner.plan, runner.plan.spec.parameters
    names = _names_of_values(plan)
    if has_derivatives and plan.derivatives is not None:
        for (k, _), leaf in zip(plan.derivative_results, plan.derivatives.leaves, strict=True):
            owner = f"`{parameters.spell(leaf.path)}`" if leaf.path else "one of the Params"
            names[k] = f"the derivative for {owner}"
    for k, name in names.items():
        if found := _first_non_finite(runner.result(k)):
            raise FloatingPointError(
                f"`{parameters.function}` gives {found} in {name}.\n"
                + _origin(runner, list(names), has_derivatives)
            )


def _names_of_values(plan: Plan) -> dict[int, str]:
    """The results of `f` that a call gives, as a message would call them."""
    outcome = plan.outcome
    if not outcome.is_everything:
        pairs = zip(plan.output_results, plan.outputs.leaves, strict=True)
        return {k: f"`{plan.spec.parameters.spell(leaf.path)}`" for k, leaf in pairs}
    names = dict.fromkeys(outcome.kept.values(), "a value that it stores")
    names |= {outcome.kept[k]: "what it returns" for k in outcome.recording.returned.results()}
    return names | {result: f"`{plan.variant.label(row)}`" for row, result in outcome.writes}


def _origin(runner: Runner, results: list[int], has_derivatives: bool) -> str:
    """Run the sweeps again, with a shadow on every float."""
    variant, function = runner.plan.variant, runner.plan.outcome.function
    if variant.recording.communicates:
        return "pyad can't look for its origin across MPI ranks. Run on one rank to find it."
    sites: list[Any] = []
    if has_derivatives:
        plan = runner.plan.rederive(function.literal())
    else:
        plan = replace(runner.plan, function=function.literal(), checkpointed=None, frugal=None)

    def watched(function: _core.Function) -> _core.Function:
        function, sites[:] = function.watched(results)
        return function

    try:
        compiler = Compiler(variant, plan, 0, watched)
        while True:
            program = compiler.current()
            arena = compiler.fitter.new_arena(program)
            failure = runner.repeat(arena, plan.has_reverse)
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
        advice = _blame_inputs(runner)
    return f"{_describe(variant, sites[site], index, trips, is_input=is_input)}\n{advice}"


def _describe(
    variant: Variant, site: tuple[Any, ...], index: int, trips: list[int], *, is_input: bool
) -> str:
    file, line, entry, is_derivative, shape, loops = site
    sweep = "reverse" if entry == _core.REVERSE else "forward"
    verb = "read" if is_input else "computed as a derivative" if is_derivative else "computed"
    text = f"It was first {verb} in the {sweep} sweep"
    if loops:
        unstaged = variant.recording.unstaged_trips
        counts = (
            k + unstaged.get(unnumbered(*loop), 0) for k, loop in zip(trips, loops, strict=False)
        )
        text += f", in iteration {', '.join(map(str, counts))} of the loop"
        text += "s (outermost first, from 0)" if len(loops) > 1 else " (from 0)"
    if shape:
        text += f", at index {_spelled(np.unravel_index(index, shape))}"
    if not file:
        return text + "."
    places = *variant.recording.call_paths.callers(file, line), unnumbered(file, line)
    return f"{text}:" + "".join(
        f'\n  File "{file}", line {line}\n    {linecache.getline(file, line).strip()}'
        for file, line in places
    )


def _blame_inputs(runner: Runner) -> str:
    variant, arrays = runner.plan.variant, runner.binding.input_arrays()
    ports: list[Any] = [*variant.recording.arrays, *variant.recording.scalars]
    culprits = [
        f"`{variant.label(port.source)}` holds {found}"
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
