"""The C++ core: building IR, differentiating it, planning it and running it.

Dtypes are NumPy's names: bool, int8 to int64, uint8 to uint64, float32 and float64.
A broken invariant (mixed dtypes, a write to an input) raises `InternalError`.
"""

from collections.abc import Callable, Sequence
from typing import Any, Final, Literal, TypeAlias

import numpy as np
import numpy.typing as npt

_Index: TypeAlias = Expr | int
_Extent: TypeAlias = int | tuple[Expr, int]
"""A length, or a run-time length with its upper bound."""
_Routine: TypeAlias = Callable[[list[npt.NDArray[Any]], list[npt.NDArray[Any]]], object]
"""`routine(inputs, outputs)` fills every output. The arrays are valid only until it returns."""
_Rule: TypeAlias = Callable[[list[bool], list[bool]], Function]
"""Builds a call's derivative when a transform needs it. That may hold calls of its own.

It is told which float inputs, and which float outputs, are active. The function's signature is the
same whatever they are: the derivatives of the others arrive as zeros, or are ignored.
"""

api: Final[object]
"""A capsule named "pyad._core.api" that holds the `pyad_api` of `include/pyad.h`."""
call_api: Final[object]
"""A capsule named "pyad._core.call_api" that holds the table of `runtime/call_api.h`."""
OPS: Final[tuple[str, ...]]
"""The names that `apply` takes."""
FORWARD: Final[int]
REVERSE: Final[int]
FOURIER: Final[int]
"""The address of `fourier` in `runtime/fourier.h`, for `NativeRoutine.c_function`."""
FOURIER_VECTOR_BYTES: Final[int]
FACTOR_SHIFTED: Final[int]
SOLVE_SHIFTED: Final[int]
"""The addresses of the functions in `runtime/shifted_lu.h`."""

class InternalError(RuntimeError): ...

class TapeLimitError(MemoryError):
    """A loop of run-time length outgrew the arena's limit: try more checkpoints."""

class NoDerivativeError(Exception):
    """Active data reaches a call with no rule. `args` is `(name, file, line)`."""

class Buffer:
    """Typed memory of a fixed shape; at rank 0, a scalar register. Equal only to itself."""

    @property
    def name(self) -> str: ...
    @property
    def dtype(self) -> str: ...
    @property
    def shape(self) -> tuple[int, ...]: ...

class Expr:
    """An immutable scalar expression. Equal expressions are `==` and hash alike."""

    @property
    def dtype(self) -> str: ...
    @property
    def constant(self) -> bool | int | float | None:
        """The value, if it is known. Constants fold, as do comparisons that `bounds` decide."""
    @property
    def bounds(self) -> tuple[int, int]:
        """Inclusive limits of an int64 expression that uses no axis."""
    @property
    def buffers(self) -> list[Buffer]:
        """The buffers that it loads from."""

def constant(value: bool | int | float, dtype: str) -> Expr: ...
def axis(k: int) -> Expr:
    """The int64 position along axis `k` of the statement's domain."""

def cast(value: Expr, dtype: str) -> Expr: ...
def apply(op: str, *operands: Expr) -> Expr:
    """A scalar operation on operands of one dtype, with NumPy's ufunc name and meaning.

    Beside the ufuncs there are `erf`, `erfc`, `gamma`, `lgamma`, `polygamma(n, x)`, and:

    - `select(condition, a, b)`, whose derivative follows the chosen side alone;
    - `wrap(i, n)`: `i` modulo the constant `n`, for `0 <= i < 2 * n`, as in `np.roll`;
    - `product(a, b)`: the multiply of a matrix product. Summed over loads, it may run in BLAS;
    - `stop_gradient(a)`, and `with_derivative(a, b)`: the value of `a`, the derivative of `b`.

    On bools, `bitwise_and`, `bitwise_or`, `bitwise_xor` and `invert` are the logical operations.
    """

def affine(offset: _Index, terms: Sequence[tuple[int, Expr]] = ()) -> Expr:
    """`offset + sum(k * e for k, e in terms)` in int64, in canonical form."""

def load(buffer: Buffer, indices: Sequence[_Index] = ()) -> Expr:
    """An element: one int64 index for each dimension, or one flat index in C order.

    Indices are never checked here: emit a `check` first. Inputs take no flat index.
    A load reads the buffer when the statement that holds it runs.
    """

def substitute_axes(value: Expr, axes: Sequence[_Index]) -> Expr:
    """`value` with `axis(k)` replaced by `axes[k]`."""

def local(name: str, dtype: str, shape: Sequence[int] = ()) -> Buffer:
    """A dense C-order buffer. It must be written before it is read."""

def table(name: str, contents: npt.NDArray[Any]) -> Buffer:
    """A read-only buffer that holds a copy of `contents`."""

def loop_index(count: _Index | None) -> Buffer:
    """The int64 counter for a loop of at most `count` trips. Only its loop writes it."""

class NativeRoutine:
    """Library code that a call runs by pointer, without the GIL.

    Positions count through the call's inputs and then its outputs. `operands` gives the position
    of each argument. Each `(source, target)` in `copies` is made first, for code that works in
    place: it must write no input.
    """

    @staticmethod
    def numpy_loop(
        ufunc: object,
        types: str,
        axes: Sequence[Sequence[int]],
        *,
        operands: Sequence[int] = (),
        copies: Sequence[tuple[int, int]] = (),
        reports: bool = False,
    ) -> NativeRoutine:
        """The inner loop of a NumPy ufunc, or `KeyError` if it has none such.

        `types` has a dtype character for each argument. `axes` lists the core axes of each, as
        NumPy's own `axes=` does. The other axes are the batch, matched from the left, where a
        length of 1 or a missing axis broadcasts. A complex array has a last axis of two reals.
        With `reports`, the call's last output is a bool: false if the loop raised the
        floating-point invalid flag, which is how the LAPACK loops fail.
        """
    @staticmethod
    def c_function(
        address: int,
        operands: Sequence[int],
        *,
        copies: Sequence[tuple[int, int]] = (),
        count: int = 1,
        symbol: str = "",
        letters: int = 0,
    ) -> NativeRoutine:
        """A C function that takes up to 20 pointers to dense buffers, and returns nothing.

        It is called `count` times, on equal parts of each buffer that is not a register.
        An exported library calls `symbol`, if there is one, and also passes the length of each of
        the `letters`, which are Fortran's strings.
        """
    @staticmethod
    def warning(text: str) -> NativeRoutine:
        """Draws a warning if its one input is true. It gives a bool: see `Arena.perturb`."""

class Block:
    """A list of statements. Dropping one that was never attached discards them."""

    def __init__(self) -> None: ...
    def __len__(self) -> int: ...

class Builder:
    """Appends statements to the innermost open block."""

    def __init__(self, name: str) -> None: ...
    @property
    def prologue(self) -> Block:
        """Runs before the body. Push it at any time to copy in an input that was found late."""
    @property
    def size(self) -> int:
        """Statements emitted so far, discarded ones included."""
    def input(
        self, name: str, dtype: str, shape: Sequence[int] = (), strides: Sequence[int] | None = None
    ) -> Buffer:
        """The next input: the caller's memory, which is only read. Strides count elements."""
    def result(self, name: str, dtype: str, shape: Sequence[int] = ()) -> Buffer:
        """The next result: a dense buffer in the arena that the caller reads after a run."""
    def at(self, file: str, line: int) -> None:
        """Set the source line of the statements that follow."""
    def assign(
        self,
        domain: Sequence[_Extent],
        target: Expr,
        value: Expr,
        mode: Literal["set", "add", "max", "min"] = "set",
        run: int = 0,
    ) -> None:
        """Store `value` at the load `target`, for each point of `domain` in C order.

        All reads happen before any write. Where points share a target, "set" keeps the last,
        and the other modes combine all of them with the old contents.

        A sum of floats may be reordered, unless it has a `run` and decides a branch. Each `run`
        terms in a row are then summed pairwise, or by BLAS if they are a vector of "product".
        """
    def value(self, value: Expr) -> Expr:
        """Fix a scalar's present value, in a new register unless it can never change."""
    def check(self, condition: Expr, code: int) -> None:
        """Stop the run with the positive status `code` unless the scalar `condition` holds."""
    def call(
        self,
        name: str,
        routine: _Routine | NativeRoutine | Function,
        inputs: Sequence[Buffer],
        outputs: Sequence[Buffer],
        *,
        effect: bool = False,
        observer: bool = False,
        exchange: bool = False,
        pullback: _Rule | None = None,
        pushforward: _Rule | None = None,
        replacement: Callable[[], Function] | None = None,
    ) -> None:
        """Call a routine. Outputs are overwritten whole, and are distinct from the inputs.

        A `Function` from inputs to outputs is inlined after differentiation, which sees its rules.
        `replacement` builds one that stands for the routine in an exported library.

        An `effect` runs exactly once, in order; a checkpoint's rerun reads its outputs from a log.
        Other calls are pure. Active inputs raise `NoDerivativeError` unless the call is an
        `observer` or has a rule, which is inlined:

        - `pullback`: (inputs, outputs, cotangents of float outputs) -> cotangents of float inputs;
        - `pushforward`: (inputs, outputs, tangents of float inputs) -> tangents of float outputs.
          If its results begin with the outputs, those replace the call's, and a pure call is dead.

        An `exchange` is an effect that trades data with another process. Its float outputs count
        as varied and its float inputs as useful, and its rule always runs, with zeros where
        nothing is active.
        """
    def push(self, block: Block) -> None: ...
    def pop(self) -> None: ...
    def splice(self, block: Block) -> None:
        """Move the statements of `block` here."""
    def loop(
        self, index: Buffer, count: _Index | None, body: Block, running: Buffer | None = None
    ) -> None:
        """Run `body` for `index` = 0, 1, ... below `count`, while the bool `running` holds.

        `count` is read once, and `running` before each trip: `break` clears it.
        """
    def branch(self, condition: Expr, then: Block, otherwise: Block) -> None: ...
    def inline(self, function: Function, inputs: Sequence[Buffer]) -> list[Buffer]:
        """Run all of `function` here on dense buffers, and return new ones with its results."""
    def hoist(
        self, block: Block, inputs: Sequence[Buffer], since: Buffer
    ) -> list[tuple[Buffer, Buffer]]:
        """Move here the work in a detached block that doesn't depend on `inputs`.

        That includes reads of small parts of large arrays. Each pair is the new buffer of such a
        part, and the array. `since` is as for `outline`.
        """
    def outline(
        self, block: Block, inputs: Sequence[Buffer], results: Sequence[Buffer], since: Buffer
    ) -> tuple[Function, list[Buffer]]:
        """Make a function of a detached block, and list the buffers that its inputs stand for.

        Those are `inputs`, then every other buffer that the block takes from outside: one that is
        no newer than `since`, an input of this builder, or written by an enclosing block.
        The function writes none of them, and has the final contents of `results` as its results.
        """
    def slice(self, value: Expr, inputs: Sequence[Buffer]) -> Function | None:
        """The top-level statements that the scalar `value` or a check needs, with no effects.

        `inputs` are all those of this builder. It is `None` if an effect's result is needed.
        """
    def support(
        self, buffer: Buffer, regions: Sequence[Block]
    ) -> tuple[Function, list[Buffer]] | None:
        """A function that tells where `buffer` may by now be nonzero or have a derivative.

        With it come the buffers that it takes. `regions` are the open blocks, outermost first.
        `passes/slicing.h` has the contract.
        """
    def finish(self) -> Function:
        """The verified function."""

class Evaluator:
    """Runs a builder's finished top-level statements, each once, while it goes on recording."""

    def __init__(self, builder: Builder) -> None: ...
    def bind(self, input: Buffer, contents: npt.NDArray[Any]) -> None: ...
    @property
    def pending_work(self) -> float:
        """A guess at the operations that `advance` would run."""
    def advance(self) -> int:
        """Run what is new; the status is as for `Arena.run`."""
    def read(self, buffer: Buffer) -> npt.NDArray[Any]:
        """A copy of the present contents."""
    def scalar(self, value: Expr) -> bool | int | float:
        """The present value of an expression that uses no axis."""
    def release(self, buffer: Buffer) -> None:
        """Promise that no later statement uses `buffer`, so that its memory can be reused."""

class Function:
    """Immutable IR. `str()` prints it. Transforms name inputs and results by position."""

    @property
    def inputs(self) -> list[Buffer]: ...
    @property
    def results(self) -> list[Buffer]: ...
    @property
    def phase(self) -> Literal["recorded", "normalised", "lowered", "scheduled"]: ...
    @property
    def work(self) -> float:
        """A guess at the operations that its forward entry runs."""
    def after(self, name: str, *, threads: int = 1) -> Function:
        """Run one pass alone. It raises `InternalError` unless the function suits its phase."""
    def keeping(self, results: Sequence[int]) -> Function:
        """The same function with only these results, in this order."""
    def adjoint(
        self,
        wrt: Sequence[int],
        seeded: Sequence[int],
        *,
        budget: int | None = None,
        open_loops: str = "none",
        only: Sequence[Buffer] = (),
        forced: tuple[int, int] = (0, 0),
        is_final: bool = False,
    ) -> Function:
        """Add a `REVERSE` entry, a dense input for each seed and a result for each cotangent.

        That entry may run any number of times after one `FORWARD` run, which reads no seed.
        Both read the other inputs, and those must not change in between.

        With a `budget`, loops are checkpointed so that tapes and checkpoints take about that many
        bytes, or the least that they can. `open_loops` is which of those of run-time length are:
        "none", "outermost" or "all". With `only`, just the loops with those counters are, to run
        once more. `forced` gives every loop that length of segment and number of checkpoints.

        `is_final` promises that the result gets no adjoint of its own, which allows smaller tapes.
        """
    def reporting(self, routine: _Routine) -> Function:
        """Call `routine([fraction], [])` now and then, as the outermost loops run."""
    def timed(self, unoptimised: Function) -> tuple[Function, Timers]:
        """Add timers to a program's function, which was optimised from `unoptimised`."""
    def literal(self) -> Function:
        """The same function, whose loops and shapes the transforms keep as they were recorded."""
    def frugal(self) -> Function:
        """The same function, on which no pass spends memory to gain speed."""
    def silent(self) -> Function:
        """The same function without the effects that give nothing back, such as printing."""
    def tentative(self, trips: int, *, runs_python: bool) -> Function:
        """Add a bool result: whether it ran to its end. It is then safe to run on any inputs.

        It has no effects, and gives up at a failed check or after `trips` trips of a `while`.
        Unless it `runs_python`, which may raise, it also gives up at a call to Python.
        """
    def watched(
        self, results: Sequence[int]
    ) -> tuple[Function, list[tuple[str, int, int, bool, tuple[int, ...], list[tuple[str, int]]]]]:
        """Add a result that says where the first NaN or infinity to reach `results` began.

        That result is int64, and is ready after the last entry: the number of a site, or -1 if all
        is finite; the flat index in the site's target; 1 if the value was read from an input; and
        the trip of each loop around the site. The list gives each site's file, line and entry,
        whether it computes a derivative, its target's shape, and each loop's file and line.
        """
    def tangent(self, wrt: Sequence[int], of: Sequence[int]) -> Function:
        """Add a dense input for each tangent of `wrt`, and a result for each tangent of `of`."""
    def batched(
        self, count: int, inputs: Sequence[int], results: Sequence[int]
    ) -> tuple[Function, list[tuple[str, str, int]]]:
        """Run `count` members at once, where `count` is at least 1, in the lanes of a vector.

        These `inputs` and `results` become dense, with a last axis of members. So does any other
        result that varies. The rest is shared: with only tangents or seeds batched, that is the
        primal, the control flow and the tape. Branches, trip counts and lengths that vary are
        masked, and a check fails if it does for any member. It may have a `REVERSE` entry; if it
        has none, the result can be differentiated.

        A call runs once if its data is shared, even an effect. Otherwise it runs member by member:
        the list says what does, with its file and line.
        """
    def batch_forecast(
        self, inputs: Sequence[int]
    ) -> tuple[list[tuple[float, float, float, float]], list[tuple[str, str, int]], list[int]]:
        """What `batched` would make of a lowered function: see `passes/batch/batch_cost.h`.

        It gives each entry's costs, the calls of Python that vary, and the results that do.
        """
    def pattern(
        self, wrt: Sequence[int], of: Sequence[int], inputs: Sequence[npt.NDArray[Any]]
    ) -> tuple[npt.NDArray[Any], npt.NDArray[Any]] | int:
        """Run once for the Jacobian's pattern, as CSR `(indptr, indices)`, or a status.

        Rows are the elements of the results `of`, and columns those of `wrt`, in C order.
        """
    def fingerprinted(self, wrt: Sequence[int], of: Sequence[int]) -> Function:
        """Add a uint64 result that hashes the path and indices, and so stands for the pattern."""
    def entries(self, wrt: Sequence[int], of: Sequence[int]) -> tuple[Function, Function] | None:
        """For a Jacobian with no sweeps, the `partials` and `places` of `autodiff/entries.h`.

        The first is `fingerprinted`. The places hold for as long as the fingerprint does.
        """
    def pullback_source(self, wrt: Sequence[int], seeded: Sequence[int]) -> str:
        """The adjoint as NumPy source. A `call` raises `NoDerivativeError`.

        It defines `sweep(*inputs) -> (results, reverse)`, where `reverse(*seeds)` gives the tuple
        of cotangents. A failed check raises `ValueError`.
        """

class Timers:
    """The times of the runs of a `timed` function, of which only one may run at once."""

    def take_seconds(self) -> list[tuple[str, int, int, float]]:
        """Files, lines, sweeps and seconds since the last call. Sweep 2 is forward code rerun."""

class PassLog:
    """The passes that a thread has run since `exchange_pass_log` gave it this log."""

    def __init__(self, *, verifies: bool, prints: bool) -> None: ...
    @property
    def entries(self) -> list[tuple[str, float, str]]:
        """Each pass's name, its seconds, and the IR that it left if the log `prints`."""

def exchange_pass_log(log: PassLog | None) -> PassLog | None:
    """Give this thread a log, or none, and return the one that it had."""

def colour_columns(
    row_starts: npt.NDArray[Any], columns: npt.NDArray[Any], count: int
) -> npt.NDArray[Any]:
    """A colour for each of a CSR pattern's `count` columns, with none twice in a row."""

CACHES: tuple[int, int]
"""The bytes of a core's own cache, and those that it can count on of the shared one."""

def have_same_bytes(a: npt.NDArray[Any], b: npt.NDArray[Any]) -> bool:
    """Whether both are dense, and alike. Unlike `np.array_equal`, it allocates nothing."""

def take(values: npt.NDArray[Any], positions: npt.NDArray[Any], out: npt.NDArray[Any]) -> None:
    """`out[:] = values.flat[positions]`, for dense floats and int32 or int64 that are in range."""

class Program:
    """An optimised function with its memory plan, shared by any number of arenas."""

    def __init__(
        self,
        function: Function,
        *,
        vector_bytes: int = 0,
        fma: bool = False,
        threads: int = 1,
        fences: Literal["", "before", "after"] = "",
        piece_size: int = ...,
        direct_bytes: int = ...,
        caches: tuple[int, int] = ...,
        is_exported: bool = False,
    ) -> None:
        """With `vector_bytes` of 0 it is left unfused, for the interpreter.

        A function that is another program's is not optimised again.
        `fences` puts memory that can't be touched on that side of each array in the arena.
        A block of more than `piece_size` operations is compiled in pieces.
        A result of fewer than `direct_bytes` is always copied out of the arena.
        `caches` is what to tile for, in place of `CACHES`.
        One that `is_exported` has each routine's `replacement`, calls no BLAS, and can't run here.
        """
    @property
    def function(self) -> Function: ...
    @property
    def is_fused(self) -> bool: ...
    @property
    def is_linked(self) -> bool: ...
    @property
    def arena_bytes(self) -> int: ...
    @property
    def size(self) -> int:
        """Operations in the program's text: a measure of the cost of compiling it."""
    @property
    def kernels(self) -> list[tuple[int, tuple[int, ...], list[tuple[str, int]]]]:
        """The entry, domain and source lines of each kernel, call, or run of scalar code."""
    @property
    def python_calls(self) -> list[tuple[str, str, int]]:
        """The name, file and line of each call that takes the GIL."""
    @property
    def unexportable_calls(self) -> list[tuple[str, str, int]]:
        """Likewise, of each call that an exported library could not make."""
    @property
    def possible_warnings(self) -> list[Warning]: ...
    @property
    def saves(self) -> list[tuple[str, int, int, bool]]:
        """The file, line and bytes of each tape, and whether that is for each run-time trip."""
    @property
    def temporaries(self) -> list[tuple[str, int, int]]:
        """The file, line and bytes of each other array in the arena. Some share their memory."""
    @property
    def is_brief(self) -> bool:
        """Whether a run is sure to be so short that releasing the GIL would only slow it."""
    @property
    def direct_results(self) -> list[int]:
        """Those that a run can leave outside the arena: see `passes/direct_results.h`."""
    @property
    def checkpoints(self) -> list[tuple[str, int, int, int, int | None]]:
        """Each checkpointed loop's file, line, trips in a segment, checkpoints, and repeats.

        Those are the most times that the reverse sweep runs a trip again, if its length is known.
        """
    @property
    def taped_loops(self) -> list[tuple[Buffer, int | None, float, float]]:
        """Each outermost loop that saves: its counter and trips, and a trip's bytes and work."""
    def export_tables(
        self,
        leaves: Sequence[tuple[int, int | None]],
        outputs: Sequence[tuple[int, int, int]],
        signature: Signature,
        tape_bytes: int,
    ) -> str:
        """The module that defines `@executable`: see `runtime/export_tables.h`."""
    def llvm_modules(self) -> list[tuple[str, bool]]:
        """The text of each module to compile, and whether it is worth optimising."""
    def llvm_ir(self) -> str:
        """The functions of all those modules, as one."""
    def link(self, entries: Sequence[int], owner: object) -> None:
        """Run these addresses, one for each entry, in place of the interpreter."""

def operation_symbols() -> dict[str, tuple[int, int]]:
    """The numbers of the operation and the dtype, for each such function that code may call."""

def runtime_symbols() -> dict[str, int]:
    """The addresses that generated code links against."""

class Warning:
    """One that a sweep has drawn."""

    @property
    def text(self) -> str: ...
    @property
    def place(self) -> tuple[str, int]: ...

class Arena:
    """The memory that a program runs in. It serves one thread at a time."""

    def __init__(
        self, program: Program, memory_limit: int | None = None, *, interruptible: bool = True
    ) -> None:
        """A run whose tapes would take the arena past `memory_limit` raises `TapeLimitError`.

        An `interruptible` run takes the GIL now and then, to look for signals.
        """
    @property
    def handle(self) -> int:
        """The `pyad_cache*` for the C API."""
    @property
    def bytes(self) -> int: ...
    @property
    def tape_bytes(self) -> int:
        """Those of `bytes` that are in tapes that grow."""
    @property
    def redirections(self) -> int:
        """How many results its runs have been given other memory for, in all."""
    def redirect(self, k: int, to: npt.NDArray[Any]) -> None:
        """Have one run of each entry leave a direct result in `to`, which the caller must keep."""
    def restore(self) -> None:
        """Undo every `redirect`."""
    def run(self, entry: int, inputs: Sequence[npt.NDArray[Any] | None]) -> int:
        """Run without the GIL. Gives 0, or the code of the check that failed.

        It raises what a routine or a signal handler raised, or `MemoryError`.
        """
    def result(self, k: int) -> npt.NDArray[Any]:
        """A copy of result `k`."""
    @property
    def warning_flag(self) -> int:
        """The address of a bool: whether there are warnings to take."""
    def take_warnings(self) -> list[Warning]:
        """Those drawn since they were last taken."""
    def perturb(self, warning: Warning | None) -> None:
        """Have runs change the data that `warning` is about.

        Such a run raises if it comes to more warning routines than the latest plain one did.
        """
    def raise_pending(self) -> None:
        """Raise the exception behind a `PYAD_RAISED` status from the C API."""

class CotangentBuffers:
    """The preallocated cotangents of a prep: zeroed memory of each of these sizes, in bytes."""

    def __init__(self, sizes: Sequence[int]) -> None: ...
    def view(self, k: int, shape: Sequence[int], dtype: np.dtype[Any]) -> npt.NDArray[Any]:
        """Buffer `k` as an array, which keeps it alive."""

class PreparedCall:
    """An arena, and where its results go: see `runtime/prepared_call.h`."""

    def __init__(
        self,
        arena: Arena,
        leaves: Sequence[tuple[int, int | None]],
        outputs: Sequence[tuple[int, int, int]],
        buffers: CotangentBuffers | None = None,
        width: int = 1,
    ) -> None:
        """A leaf is a result and its position in `args_to_zero`.

        An output is a result, the argument that it is written back to, and that argument's input.
        A sweep serves `width` directions.
        """
    @property
    def handle(self) -> int:
        """The `pyad_call*` for `call_api`."""
    @property
    def staged_bytes(self) -> int:
        """The memory that keeps derivatives between the sweeps of one call."""

class Signature:
    """What the pointers of a call from C stand for: see `runtime/pointer_call.h`."""

    def __init__(
        self,
        function: Function,
        inputs: Sequence[tuple[int | None, npt.NDArray[Any], int | None, bool]],
        fixed: Sequence[tuple[int, npt.NDArray[Any] | None, int]],
        unit_seed: npt.NDArray[Any] | None,
        *,
        slot_count: int,
        returned_count: int,
    ) -> None: ...

class EmbeddedPrep:
    """The `pyad_prep` of `include/pyad.h`. `runtime/embedded.h` describes its parameters."""

    def __init__(
        self,
        call: PreparedCall,
        signature: Signature,
        derivative: Literal["", "pullback", "pushforward"],
        messages: Sequence[bytes],
    ) -> None: ...
    @property
    def address(self) -> int: ...
    @property
    def capsule(self) -> object: ...
    def close(self) -> None:
        """Wait for the call in progress, refuse all later ones, and let go of the memory."""
