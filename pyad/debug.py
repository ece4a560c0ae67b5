"""A prep's program at each stage from IR to machine code, and the passes in between.

The functions that take a prep describe its latest variant. `print` shows a function's IR, and
`function.after(name)` runs one pass on it. The IR's text and the passes' names may change.
"""

import contextlib
from collections.abc import Iterator

from pyad import _core, jit
from pyad.call.plan.plans import Plan, plan_of
from pyad.call.run.engine import Engine
from pyad.operators.prep import Prepared

__all__ = ["assembly", "differentiated", "llvm_ir", "optimised", "passes", "recorded"]


def recorded(prep: Prepared) -> _core.Function:
    """Return the IR as the recorder left it."""
    return _plan(prep).recording.function


def differentiated(prep: Prepared) -> _core.Function:
    """Return the IR of the derivative, with no checkpoints and before optimisation."""
    return _plan(prep).function


def optimised(prep: Prepared) -> _core.Function:
    """Return the IR that the prep runs."""
    return _plan(prep).compiler.current().function


def llvm_ir(prep: Prepared) -> str:
    """Return the text that LLVM is given, as one module."""
    return _compiled(prep).llvm_ir()


def assembly(prep: Prepared) -> str:
    """Return the machine code, as text."""
    return jit.assembly(_compiled(prep))


@contextlib.contextmanager
def passes(*, verify: bool = False, show: bool = False, time: bool = False) -> Iterator[None]:
    """Inspect each pass that this thread runs inside the block, and print a report as it ends.

    Parameters
    ----------
    verify
        Check the IR after each pass, and raise an error that names the first to break it.
    show
        Print the IR after each pass that changes it.
    time
        Print how long each pass took.
    """
    log = _core.PassLog(verifies=verify, prints=show)
    outer = _core.exchange_pass_log(log)
    try:
        yield
    finally:
        _core.exchange_pass_log(outer)
        shown = ""
        for name, seconds, ir in log.entries:
            if time:
                print(f"; {seconds * 1e3:8.3f} ms  {name}")
            if ir != shown:
                print(f"; after {name}\n{ir}")
                shown = ir


def _plan(prep: Prepared) -> Plan:
    def latest(engine: Engine) -> Plan:
        if (variant := engine.current_variant) is None:
            raise ValueError("This prep has no recording yet. Call it first.")
        return plan_of(variant, prep._mode)

    return prep._engine.exclusively(latest)


def _compiled(prep: Prepared) -> _core.Program:
    program = _plan(prep).compiler.current()
    if not program.is_fused:
        raise ValueError('This prep is interpreted. Prepare it with `backend="compiled"`.')
    return program
