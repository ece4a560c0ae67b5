"""Tracers: stand-ins for arrays and numbers that emit IR as they are used.

    with Trace("f") as trace:
        x = import_array(np.ones(3), "x", active=True)
        export(2 * x[1:], "y")
    print(trace.builder.finish())

Reading order: `trace` (the IR under construction), `elements` (scalar expressions), `views` and
`storage` (memory), `tracer`, `scalars` and `arrays` (the tracers), `mixed` (numbers of several
types), `boundary` (values in and out), `concretisation` (when Python needs a real value),
`subclass_arrays` (instances of subclasses), `activity`,
`subfunctions` (the bodies and rules of calls) and `registry` (how calls reach
`pyad.library`).
"""

from pyad.tracing.arrays import Array, Choice, allocate, allocate_like, choose, constant
from pyad.tracing.boundary import export, import_array, import_number, import_overlapping
from pyad.tracing.concretisation import concrete, evaluate, specialise
from pyad.tracing.registry import implementation_of, tracers_in
from pyad.tracing.scalars import PARAMETER, Scalar, as_scalar
from pyad.tracing.storage import Storage
from pyad.tracing.trace import Cause, CheckFailed, NeedsConcrete, Trace, current, running
from pyad.tracing.tracer import Tracer
from pyad.tracing.views import Extent, View

__all__ = [
    "PARAMETER",
    "Array",
    "Cause",
    "CheckFailed",
    "Choice",
    "NeedsConcrete",
    "Extent",
    "Scalar",
    "Storage",
    "Trace",
    "Tracer",
    "View",
    "allocate",
    "allocate_like",
    "as_scalar",
    "choose",
    "concrete",
    "constant",
    "current",
    "evaluate",
    "export",
    "implementation_of",
    "import_array",
    "import_number",
    "import_overlapping",
    "running",
    "specialise",
    "tracers_in",
]
