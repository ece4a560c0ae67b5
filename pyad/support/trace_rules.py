"""How a call is treated while recording. This is the order of precedence.

`pyad.record.python.calls` first settles what depends on the recording itself:

1. A callable with a substitute runs that; else one with a rule, or another of its `OVERRIDES`.
2. The user's function is followed, unless it `is_reader`. `ownership` tells whose a function is.
3. A builtin with a handler, such as `len` or `zip`, runs that.
4. A plug-in may claim a callable of its package, even one that would be followed: see `plugins`.
5. The user's class, and a wrapper such as `functools.partial`, is taken apart.
6. What `pyad.library` implements runs on tracers.

Where the caller is itself a library's source, `library_source` comes after the first of those.

All else gets a `CallKind` from `classify`, by the first of these that applies:

7. Its name is in `_BY_NAME`.
8. It is a function of NumPy or SciPy: `is_array_function`, then `_is_pure_science`.
9. Its module, or the nearest package around that, is in `_BY_MODULE`.
10. It is `UNKNOWN`.

To treat another callable in a known way, add it to a table here. For a new way, add a member to
`CallKind`, and its handler to `_HANDLER_OF` in `pyad.record.python.calls`.
"""

import abc
import collections
import datetime
import decimal
import enum
import fractions
import functools
import pathlib
import re
import sys
import types
from collections.abc import Callable

import numpy as np

from pyad.support.convention import signature_of
from pyad.support.ownership import builtin_base, is_users_class
from pyad.support.pytree import is_namespace


class CallKind(enum.Enum):
    """A way to treat a call of code that is not the user's."""

    ARRAY_FUNCTION = enum.auto()
    """A pure function of arrays. `pyad.library` stands in for it."""
    STRUCTURAL = enum.auto()
    """It has no effect but on its arguments, so it simply runs on tracers."""
    REAL_VALUES = enum.auto()
    """It is pure, but needs real values, which are guarded."""
    QUERY = enum.auto()
    """It is cheap and changes nothing, so that guards can repeat it."""
    INQUIRY = enum.auto()
    """It changes nothing, but an effect may change its answer, so the program repeats it."""
    READER = enum.auto()
    """It reads or parses data, and gives that in containers and arrays that nothing else holds."""
    ERROR_STATE = enum.auto()
    """It reads or sets NumPy's floating-point error modes."""
    DATE = enum.auto()
    """It gives a date, a time or their text, from the clock or from a reading of it."""
    COLUMN = enum.auto()
    """It gives a part of a table that has no stand-in. Given a name, or nothing, it is a query."""
    DRAW = enum.auto()
    """It gives new numbers in each call, as a clock does."""
    OBSERVER = enum.auto()
    """It only shows what it is given."""
    MAKER = enum.auto()
    """It makes an object whose state must be fresh in each call."""
    HARMLESS_MAKER = enum.auto()
    """The same, where making one shows nowhere."""
    PROGRESS_BAR = enum.auto()
    """It makes a bar, over which a loop may run."""
    FRAME_READER = enum.auto()
    """It looks up its caller's variables by name."""
    INTERNAL = enum.auto()
    """It is pyad's own, and takes tracers."""
    PUBLIC = enum.auto()
    """It is pyad's own, and can't run inside a recording."""
    UNKNOWN = enum.auto()
    """It may do anything, so it gets no differentiated data, runs in each call, and is guarded."""


def _table(names: dict[CallKind, str]) -> dict[str, CallKind]:
    return {name: kind for kind, text in names.items() for name in text.split()}


_BY_NAME = _table(
    {
        CallKind.STRUCTURAL: """
            argparse.Namespace datetime.date datetime.datetime json.loads ntpath.basename
            ntpath.dirname ntpath.join ntpath.splitext numpy.errstate numpy.vectorize pathlib.Path
            pathlib.PurePath pathlib.__getitem__ pathlib.__len__ posix.fspath posixpath.basename
            posixpath.dirname posixpath.join posixpath.splitext nt.fspath
        """,
        CallKind.REAL_VALUES: """
            genericpath.commonprefix json.dumps ntpath.isabs ntpath.normpath ntpath.split
            numpy.from_dlpack numpy.frombuffer numpy.getbufsize numpy.geterrcall posixpath.isabs
            posixpath.normpath posixpath.split scipy.set_backend scipy.set_workers
            nt._path_normpath posix._path_normpath
        """,
        CallKind.QUERY: """
            functools.dispatch logging.getEffectiveLevel logging.getLogger logging.isEnabledFor
            os.getenv
        """,
        CallKind.INQUIRY: """
            _socket.gethostname _thread.get_ident genericpath.exists genericpath.getmtime
            genericpath.getsize genericpath.isdir genericpath.isfile genericpath.islink
            genericpath.lexists genericpath.samefile getpass.getuser logging.hasHandlers
            multiprocessing.cpu_count ntpath.abspath ntpath.expanduser ntpath.realpath
            numpy.get_printoptions pathlib.absolute pathlib.cwd pathlib.exists pathlib.expanduser
            pathlib.home pathlib.is_dir pathlib.is_file pathlib.is_symlink pathlib.resolve
            pathlib.samefile posix.access posix.cpu_count posix.getcwd posix.getpid posix.getppid
            posix.getuid posix.sched_getaffinity posix.uname posixpath.abspath
            posixpath.expanduser posixpath.expandvars posixpath.islink posixpath.lexists
            posixpath.realpath posixpath.relpath shutil.get_terminal_size shutil.which
            tempfile.gettempdir nt._path_exists nt._path_isdir nt._path_isfile nt._path_islink
            nt._path_lexists nt.access nt.cpu_count nt.getcwd nt.getpid nt.getppid
            ntpath.expandvars ntpath.lexists ntpath.relpath
        """,
        CallKind.READER: """
            _io.readlines _pickle.load glob.glob json.load numpy.fromfile numpy.fromregex
            numpy.genfromtxt numpy.load numpy.loadtxt posix.listdir tomli.load tomli.loads
            tomllib.load tomllib.loads yaml.full_load yaml.load yaml.safe_load nt.listdir
        """,
        CallKind.ERROR_STATE: "numpy.geterr numpy.seterr",
        CallKind.DATE: """
            datetime.fromtimestamp datetime.now datetime.timedelta datetime.today datetime.utcnow
            time.asctime time.ctime time.gmtime time.localtime time.mktime time.strftime
        """,
        CallKind.COLUMN: "pandas.__getitem__ pandas.to_numpy",
        CallKind.DRAW: """
            mpi4py.Wtime time.monotonic time.monotonic_ns time.perf_counter time.perf_counter_ns
            time.process_time time.process_time_ns time.thread_time time.time time.time_ns
        """,
        CallKind.OBSERVER: """
            _csv.writerow _csv.writerows _warnings.warn builtins.print csv.writerow csv.writerows
            json.dump logging.critical logging.debug logging.error logging.exception logging.info
            logging.log logging.warning numpy.assert_allclose numpy.assert_almost_equal
            numpy.assert_array_almost_equal numpy.assert_array_equal numpy.assert_array_less
            numpy.assert_equal numpy.save numpy.savetxt numpy.savez numpy.savez_compressed
            pprint.pp pprint.pprint tqdm.write
        """,
        CallKind.MAKER: """
            contextlib.redirect_stderr contextlib.redirect_stdout numpy.printoptions
            warnings.catch_warnings _py_warnings.catch_warnings
        """,
        CallKind.HARMLESS_MAKER: """
            numpy.Generator numpy.MT19937 numpy.PCG64 numpy.Philox numpy.RandomState numpy.SFC64
            numpy.SeedSequence numpy.default_rng random.Random
        """,
        CallKind.FRAME_READER: """
            builtins.eval builtins.exec builtins.locals inspect.getargvalues numexpr.evaluate
            numexpr.re_evaluate numexpr.validate
        """,
        CallKind.INTERNAL: """
            pyad.Cache pyad.Constant pyad.RuleConfig pyad.check_available pyad.inplace_support
            pyad.grad pyad.value_and_grad pyad.GradientFunction
        """,
        CallKind.UNKNOWN: """
            builtins.breakpoint builtins.input builtins.open numpy.info numpy.memmap
            numpy.open_memmap numpy.set_printoptions numpy.setbufsize numpy.seterrcall
            numpy.show_config numpy.show_runtime scipy.load_npz scipy.rand scipy.random
            scipy.random_array scipy.save_npz weakref.finalize pyad.jacobian_product
        """,
    }
)
"""By a callable's package and name: see `full_name`."""

_BY_MODULE = _table(
    {
        CallKind.STRUCTURAL: """
            _bisect _collections _functools _heapq _operator _queue _struct _weakrefset abc bisect
            builtins cmath collections copy dataclasses enum functools heapq inspect itertools math
            numbers operator pprint queue re statistics string textwrap types typing weakref
        """,
        CallKind.REAL_VALUES: "datetime decimal fnmatch fractions keyword unicodedata",
        CallKind.INQUIRY: "platform",
        CallKind.OBSERVER: "_py_warnings _warnings logging matplotlib rich tqdm warnings",
        CallKind.INTERNAL: "pyad pyad.operators.nested",
        CallKind.PUBLIC: """
            pyad.call pyad.embedding pyad.interop pyad.operators pyad.params pyad.testing
        """,
    }
)

_ARCHIVE = np.lib.npyio.NpzFile
"""It is an open file, and holds no arrays."""

_ARRAY_MODULES = (
    "numpy._core", "numpy.fft", "numpy.lib", "numpy.linalg", "numpy.polynomial", "scipy.fft",
    "scipy.integrate._quadrature", "scipy.linalg", "scipy.ndimage", "scipy.signal", "scipy.sparse",
    "scipy.spatial.distance", "scipy.special",
)  # fmt: skip

# Among the names of the other modules, functions and parameters of NumPy and SciPy.
_STATEFUL_WORDS = {
    "_qmc", "ctypeslib", "datasets", "io", "qmc", "rand", "random", "random_state", "rng", "rvs",
    "seed",
}  # fmt: skip
_STATELESS_WORDS = {"_index_tricks_impl", "interpolate", "polynomial", "sparse", "spatial"}


def classify(
    function: Callable[..., object], *, has_state: bool = False, is_dropped: bool = False
) -> CallKind:
    """How to treat a call of `function`.

    `has_state` tells that it is a method of a library's object that is older than the call, and
    `is_dropped` that nothing uses its result.
    """
    module, name = module_of(function), _short_name(function)
    top = module.partition(".")[0]
    if kind := _BY_NAME.get(f"{top}.{name}"):
        pass
    elif definer(function) is _ARCHIVE:
        kind = CallKind.READER if name == "__getitem__" else CallKind.UNKNOWN
    elif top in ("numpy", "scipy"):
        if is_array_function(function):
            return CallKind.ARRAY_FUNCTION
        return CallKind.REAL_VALUES if _is_pure_science(function, has_state) else CallKind.UNKNOWN
    elif top == "tqdm" and (isinstance(function, type) or name.endswith("range")):
        kind = CallKind.PROGRESS_BAR
    elif top == "pathlib" and hasattr(pathlib.PurePath, name):
        kind = CallKind.STRUCTURAL
    elif module == "pyad":  # as every public name says
        kind = _of_public_name(definer(function) or function)
    else:
        while module and module not in _BY_MODULE:
            module = module.rpartition(".")[0]
        kind = _BY_MODULE.get(module, CallKind.UNKNOWN)
        if kind is CallKind.OBSERVER and not is_dropped:
            return CallKind.UNKNOWN
    is_pure = kind in (CallKind.STRUCTURAL, CallKind.REAL_VALUES)
    return CallKind.UNKNOWN if is_pure and has_state and top.lstrip("_") != "operator" else kind


def _of_public_name(public: object) -> CallKind:
    if isinstance(public, type) and issubclass(public, Exception):
        return CallKind.INTERNAL
    return _BY_NAME.get(f"pyad.{_short_name(public)}", CallKind.PUBLIC)


def is_reader(function: object) -> bool:
    """Whether `classify` gives `READER`. To follow a parser would take long, and gain nothing."""
    return _BY_NAME.get(full_name(function)) is CallKind.READER


def is_array_function(function: object) -> bool:
    """Whether `classify` gives `ARRAY_FUNCTION`."""
    owner = getattr(function, "__self__", None)
    if isinstance(owner, np.ufunc):
        return is_array_function(owner)
    if isinstance(function, type) or not isinstance(owner, types.NoneType | types.ModuleType):
        return False
    if not hasattr(function, "__name__") or hasattr(function, "__objclass__"):
        return False
    module = module_of(function)
    is_listed = module == "numpy" or module.startswith(_ARRAY_MODULES)
    return is_listed and full_name(function) not in _BY_NAME


def _is_pure_science(function: Callable[..., object], has_state: bool) -> bool:
    """Whether a callable of NumPy or SciPy gives the same result each time, and does no more."""
    words = {*module_of(function).split("."), getattr(function, "__name__", "")}
    if words & _STATEFUL_WORDS or (has_state and not words & _STATELESS_WORDS):
        return False
    try:
        return _STATEFUL_WORDS.isdisjoint(signature_of(function).parameters)
    except (TypeError, ValueError):
        return True


def definer(function: object) -> type | None:
    """The class that defines a method, bound or not."""
    owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
    if hasattr(function, "__objclass__") or isinstance(owner, types.NoneType | types.ModuleType):
        return getattr(function, "__objclass__", None)
    for base in (owner.__mro__ if isinstance(owner, type) else ()) + type(owner).__mro__:
        # The user's own override is never asked about, but the method that it passes on to is.
        is_override = isinstance(vars(base).get(name), types.FunctionType) and is_users_class(base)
        if name in vars(base) and not is_override:
            return base
    return None


def module_of(function: object) -> str:
    """The module that defines a callable."""
    if isinstance(function, np.ufunc):  # SciPy's don't say where they are from, nor do old NumPy's
        for home in ("scipy.special", "numpy"):
            if getattr(sys.modules.get(home), function.__name__, None) is function:
                return home
        return getattr(function, "__module__", None) or ""
    kind = definer(function) or (function if hasattr(function, "__name__") else type(function))
    module = getattr(kind, "__module__", None) or ""
    # An extension's class that names no module of its own claims to be a builtin.
    return (
        "" if module == "builtins" and isinstance(kind, type) and is_users_class(kind) else module
    )


def package(function: object) -> str:
    """The top-level module that defines a callable."""
    return module_of(function).partition(".")[0]


def full_name(function: object) -> str:
    """A callable's package and name, as the tables here spell them."""
    return f"{package(function)}.{_short_name(function)}"


def real_name(function: object) -> str:
    """The name by which a user would import a callable or a class, for messages."""
    owner, name = getattr(function, "__self__", None), _short_name(function)
    if public := _public_name(function):
        return public
    if not isinstance(owner, types.NoneType | types.ModuleType):
        is_named = isinstance(owner, type | np.ufunc) or _public_name(owner)
        return f"{real_name(owner if is_named else type(owner))}.{name}"
    module, name = module_of(function), getattr(function, "__qualname__", name)
    is_plain = module in ("", "__main__", "builtins") or "<" in name
    return name.rpartition("<locals>.")[2] if is_plain else f"{module}.{name}"


def _public_name(thing: object) -> str | None:
    """Its name in the outermost of the packages around its own module that has it."""
    parts = module_of(thing).split(".")
    if parts[0] in ("", "__main__", "builtins"):
        return None
    for module in (".".join(parts[: k + 1]) for k in range(len(parts))):
        members = getattr(sys.modules.get(module), "__dict__", {})
        for name in (_short_name(thing), *members):
            if members.get(name) is thing:
                return f"{module}.{name}"
    return None


def _short_name(function: object) -> str:
    return getattr(function, "__name__", type(function).__name__)


# Kinds of values

CONTAINERS = (list, dict, set, collections.deque)

ATOMS = frozenset(
    {type(None), type(...), type(NotImplemented), bool, int, float, complex, str, bytes, range}
    | {kind for kind in np.sctypeDict.values() if kind not in (np.object_, np.void)}
)
"""The exact types of values that hold nothing that can change."""

VALUES = (
    np.dtype, frozenset, fractions.Fraction, decimal.Decimal, pathlib.PurePath, datetime.date,
    datetime.timedelta, re.Pattern,
)  # fmt: skip
"""More immutable types, which compare by value."""


class _MPIHandle(abc.ABC):  # noqa: B024
    """Stands for some of mpi4py's classes, without importing it."""

    @classmethod
    def __subclasshook__(cls, kind: type) -> bool:
        names = {base.__name__ for base in kind.__mro__ if base.__module__ == "mpi4py.MPI"}
        is_handle = not names.isdisjoint(("Comm", "Datatype", "Group", "InPlaceType", "Op"))
        return is_handle and kind.__module__ == "mpi4py.MPI"


FIXED = (
    type, types.ModuleType, enum.Enum, np.ufunc, np.finfo, np.iinfo, property, staticmethod,
    classmethod, functools.cached_property, _MPIHandle, type(vars(np)["_NoValue"]),
)  # fmt: skip
"""The types of objects that are known by identity."""


def is_science_object(value: object) -> bool:
    """Whether it is an object of NumPy or SciPy that may hold arrays, such as a spline."""
    kind = type(value)
    if str(kind.__module__).partition(".")[0] not in ("numpy", "scipy"):
        return False
    is_function = hasattr(kind, "__get__")
    return not is_function and not issubclass(
        kind, (np.ndarray, np.generic, _ARCHIVE, *FIXED, *VALUES)
    )


def is_generated(code: types.CodeType) -> bool:
    """Whether `dataclasses` wrote it. Such code reads nothing but its arguments."""
    return code.co_qualname.startswith("__create_fn__")


def is_record(value: object) -> bool:
    """Whether `value` is an object whose whole state is in its attributes."""
    kind = type(value)
    if is_namespace(kind):
        return True
    is_plain = kind.__new__ is object.__new__ or isinstance(kind.__new__, types.FunctionType)
    return (
        is_plain
        and builtin_base(kind) is object
        and is_users_class(kind)
        and not isinstance(value, FIXED)
    )
