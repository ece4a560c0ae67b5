"""Which preps can run with no Python, and the recording of one that holds for given arguments."""

import linecache
from typing import Any, Literal, TypeAlias

from pyad.call._fast import Runner
from pyad.call.arguments.signature import describe
from pyad.call.plan.plans import Plan
from pyad.call.plan.variant_cache import Failure
from pyad.call.run.engine import Engine
from pyad.errors import UnsupportedError
from pyad.operators.gradients import GradientPrep
from pyad.operators.pullbacks import PullbackPrep
from pyad.operators.pushforwards import PushforwardPrep
from pyad.operators.replay import Preallocated

Embeddable: TypeAlias = PullbackPrep | GradientPrep | PushforwardPrep | Preallocated
Purpose: TypeAlias = Literal["embed", "export"]


def bound_runner(
    purpose: Purpose, prep: Embeddable, args: tuple[Any, ...]
) -> tuple[tuple[Any, ...], Runner]:
    """The arguments with the implied ones, and the runner whose forward sweep has held for them."""
    if not isinstance(prep, Embeddable):
        raise TypeError(
            f"pyad.{purpose} takes what prepare_pullback, prepare_gradient, prepare_pushforward or "
            f"preallocate returns, not {describe(prep)}."
        )
    args += prep._engine.last_arguments

    def attempt(runner: Runner) -> Failure | None:
        _require_eligible(purpose, runner)
        return runner.attempt((), (), None)

    def search(engine: Engine) -> Runner:
        runner = engine.search(prep._mode, args, attempt)
        runner.release()
        return runner

    return args, prep._engine.exclusively(search)


def refusal(purpose: Purpose, plan: Plan, cause: str) -> UnsupportedError:
    what = "run without the GIL" if purpose == "embed" else "be exported, for it needs Python"
    return UnsupportedError(
        f"`{plan.spec.parameters.function}` can't {what}: {cause}\n"
        "Keep it to arithmetic on arrays and numbers, or call the prep from Python."
    )


def at_line(file: str, line: int) -> str:
    """A place, as a traceback shows it, to end a sentence with."""
    text = linecache.getline(file, line).strip()
    return f'\n  File "{file}", line {line}' + f"\n    {text}" * bool(text)


def _require_eligible(purpose: Purpose, runner: Runner) -> None:
    if cause := _obstacle(runner):
        raise refusal(purpose, runner.plan, cause)


def _obstacle(runner: Runner) -> str | None:
    plan = runner.plan
    recording, options, is_everything = (
        plan.recording,
        plan.spec.options,
        plan.outcome.is_everything,
    )
    if options.backend == "dynamic" or options.check_finite or options.progress:
        return 'backend="dynamic", `check_finite` and `progress` all need Python.'
    if recording.uncacheable:
        return f"{recording.uncacheable.cause}.{at_line(*recording.uncacheable.place)}"
    if recording.has_effects:
        places = [at_line(file, line) for _, file, line in runner.program.python_calls]
        return "it has effects, such as printing, callbacks or random draws." + "".join(places[:1])
    for store in recording.stores:
        if store.is_output or is_everything:
            source = recording.sources.entries[store.source]
            return f"it stores to the Python object `{source.label}`.{at_line(*source.place)}"
    if plan.outcome.rebuilds and is_everything:
        return "it returns more than one real array or number."
    return None
