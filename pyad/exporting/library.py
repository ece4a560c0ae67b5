"""`export`: from a prep to three files."""

import contextlib
import copy
import os
import tempfile
from pathlib import Path

from pyad import _core, jit
from pyad.call.plan.plans import Plan, plan_of, primal
from pyad.embedding.eligibility import Embeddable, at_line, bound_runner, refusal
from pyad.embedding.pointer_map import PointerMap
from pyad.embedding.statuses import exported_messages
from pyad.errors import UnsupportedError
from pyad.exporting import frozen
from pyad.exporting.c_header import c_header
from pyad.exporting.fortran_module import fortran_module
from pyad.exporting.interface import Function, function_of
from pyad.exporting.machine_code import Executable, static_library
from pyad.exporting.names import require_library_name
from pyad.exporting.notes import library_notes
from pyad.exporting.processors import target_for
from pyad.record.lock import RECORDING

# With no `memory_limit`, the room for tapes that grow. Pages that no call touches cost nothing.
_LEAST_TAPE_BYTES, _TIMES_THE_EXAMPLE = 2**26, 4


def export(
    prep: Embeddable,
    folder: str | os.PathLike[str],
    /,
    *args: object,
    name: str,
    cpu: str | None = None,
) -> None:
    """Write `NAME.h`, `libNAME.a` and `NAME.f90`, which run `prep` with no Python and no LLVM.

    The library takes data laid out as `args` are. All else that `f` reads is frozen at its present
    value, and the header lists it. Exporting runs `f` once, and needs no compiler.

    Parameters
    ----------
    prep
        From `prepare_pullback`, `prepare_gradient`, `prepare_pushforward` or `preallocate`.
    folder
        It is made if it is missing. If exporting fails, nothing in it changes.
    name
        A C identifier, which begins the name of each function.
    cpu
        The oldest processor that the library is to run on, such as "x86-64-v3". By default it may
        use all that this one has.

    Examples
    --------
    >>> import os, tempfile
    >>> x = np.ones(3)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     pyad.export(pyad.prepare_gradient(lambda x: x @ x, x), folder, x, name="energy")
    ...     print(sorted(os.listdir(folder)))
    ['energy.f90', 'energy.h', 'libenergy.a']
    """
    require_library_name(name)
    folder, target = Path(folder), target_for(cpu)
    args, runner = bound_runner("export", prep, args)
    plan, example_tape_bytes = runner.plan, runner.arena.bytes - runner.program.arena_bytes
    # The forward run has a program of its own, which keeps no tape.
    plans = [plan] if plan.derivatives is None else [plan_of(plan.variant, primal), plan]

    functions: list[Function] = []
    executables: list[Executable] = []
    with RECORDING:
        arrays = frozen.present_inputs(plan, args)
        for each in plans:
            pointers, program = PointerMap(each, args, arrays), _program(each, target)
            frozen.freeze(each, pointers)
            tape_bytes = _tape_bytes(each, program, example_tape_bytes)
            tables = program.export_tables(*pointers.routes, pointers.signature(), tape_bytes)
            functions.append(function_of(name, each, pointers))
            executables.append(Executable(functions[-1], program, tables))
        notes = library_notes(plan, pointers, program, args, cpu, tape_bytes)

    library, foreign = static_library(name, executables, exported_messages(plan, pointers), target)
    needs = f"LAPACK, with 32-bit integers ({', '.join(foreign)}), and " if foreign else ""
    notes.insert(1, [f"Link lib{name}.a, and then {needs}the C maths library."])
    files = {
        f"lib{name}.a": library,
        f"{name}.h": c_header(name, functions, notes).encode("ascii"),
        f"{name}.f90": fortran_module(name, functions, notes).encode("ascii"),
    }
    _write_all_or_none(folder, files)


def _program(plan: Plan, target: jit.Target) -> _core.Program:
    def optimise(function: _core.Function) -> _core.Program:
        return _core.Program(
            function, vector_bytes=target.vector_bytes, fma=target.fma, is_exported=True
        )

    program = copy.copy(plan.compiler.fitter).fit(optimise)  # the prep's own choices stay
    if program.python_calls:
        routine, file, line = program.python_calls[0]
        raise refusal("export", plan, f"it calls `{routine}` in Python.{at_line(file, line)}")
    if program.unexportable_calls:
        routine, file, line = program.unexportable_calls[0]
        raise UnsupportedError(
            f"`{plan.spec.parameters.function}` can't be exported: the code of `{routine}` is part "
            f"of NumPy or SciPy.{at_line(file, line)}\n"
            "Write it with other operations, pass its result as an argument, or use pyad.embed."
        )
    return program


def _tape_bytes(plan: Plan, program: _core.Program, of_example: int) -> int:
    """The room for the tapes of loops of run-time length, if there are any."""
    if not any(grows for *_, grows in program.saves):
        return 0
    room = plan.compiler.fitter.room - program.arena_bytes
    if plan.spec.options.memory_limit is not None:
        return room
    return min(room, max(_LEAST_TAPE_BYTES, _TIMES_THE_EXAMPLE * of_example))


def _write_all_or_none(folder: Path, files: dict[str, bytes]) -> None:
    for name in files:
        if (folder / name).is_dir():
            raise IsADirectoryError(f"pyad.export can't write {folder / name}, which is a folder.")
    with contextlib.ExitStack() as undo:
        for missing in reversed([path for path in (folder, *folder.parents) if not path.exists()]):
            if not missing.exists():  # it may end in `..`
                missing.mkdir()
                undo.callback(missing.rmdir)
        with tempfile.TemporaryDirectory(dir=folder) as staging, contextlib.ExitStack() as restore:
            for name, contents in files.items():
                Path(staging, name).write_bytes(contents)
            for name in files:
                if os.path.lexists(folder / name):
                    old = Path(staging, f"{name}.old")
                    os.replace(folder / name, old)
                    restore.callback(os.replace, old, folder / name)
                os.replace(Path(staging, name), folder / name)
                restore.callback(os.remove, folder / name)
            restore.pop_all()
        undo.pop_all()
