"""The parameters of an exported function, which its header, its module and its code all follow."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from pyad.call.arguments.selection import RETURN
from pyad.call.plan.plans import Plan
from pyad.call.plan.trees import Leaf
from pyad.embedding.pointer_map import PointerMap, as_pointee
from pyad.exporting.names import Namer
from pyad.support.pytree import Path

Role = Literal["args", "returned", "directions", "out", "args_to_zero"]
"""The list of `runtime::Pointers` that a parameter goes in."""

STATUSES = {"OK": 0, "RAISED": -1, "STALE": -2, "OVERLAP": -3, "BAD_POINTER": -4}


class Type(NamedTuple):
    """A dtype in each language. `llvm` is for a number that is passed by value."""

    c: str
    fortran: str
    llvm: str | None = None


def _integer(bits: int, is_signed: bool) -> Type:
    extension = "" if bits >= 32 else " signext" if is_signed else " zeroext"
    c = f"int{bits}_t"
    return Type(c if is_signed else f"u{c}", f"integer(c_{c})", f"i{bits}{extension}")


_TYPES = {
    np.dtype(bool): Type("bool", "logical(c_bool)", "i8 zeroext"),
    np.dtype(np.float32): Type("float", "real(c_float)", "float"),
    np.dtype(np.float64): Type("double", "real(c_double)", "double"),
    np.dtype(np.complex64): Type("float _Complex", "complex(c_float_complex)"),
    np.dtype(np.complex128): Type("double _Complex", "complex(c_double_complex)"),
    **{np.dtype(f"int{bits}"): _integer(bits, True) for bits in (8, 16, 32, 64)},
    **{np.dtype(f"uint{bits}"): _integer(bits, False) for bits in (8, 16, 32, 64)},
}
_FLAG = Type("int", "integer(c_int)", "i32")
OPAQUE = Type("void", "type(c_ptr)")


@dataclass(frozen=True)
class Parameter:
    """One parameter after `work`. An array has `strides`, in elements, unless it is in C order."""

    name: str
    role: Role
    position: int
    type: Type
    meaning: str
    shape: tuple[int, ...] = ()
    strides: tuple[int, ...] | None = None
    is_value: bool = False
    is_written: bool = False

    @property
    def is_fortran_order(self) -> bool:
        dense = np.cumprod((1, *self.shape[:-1]))
        axes = zip(self.shape, self.strides or (), dense, strict=False)
        return self.strides is not None and all(n == 1 or a == b for n, a, b in axes)

    @property
    def description(self) -> str:
        layout = f", {list(self.shape)}" if self.shape else ""
        if self.strides is not None:
            strided = f" with strides of {list(self.strides)} elements"
            layout += " in Fortran order" if self.is_fortran_order else strided
        elif len(self.shape) > 1:
            layout += " in C order"
        return f"{self.name}: {self.meaning}{layout}"


@dataclass(frozen=True)
class Function:
    """`NAME_forward`, `NAME_pullback` or `NAME_pushforward`."""

    name: str
    summary: str
    parameters: list[Parameter]
    slot_count: int
    flag_count: int


def function_of(library: str, plan: Plan, pointers: PointerMap) -> Function:
    kind, spelling = pointers.derivative or "forward", plan.spec.parameters
    own = [f"{library}_{word}" for word in ("forward", "pullback", "pushforward", *STATUSES)]
    namer = Namer(["work", library, *own])

    def label(path: Path) -> str:
        return "returned" + "".join(map(str, path[1:])) if path[0].key == RETURN else spell(path)

    def derivative(role: Role, k: int, leaf: Leaf, suffix: str, meaning: str) -> Parameter:
        of, layout = label(leaf.path) if leaf.path else leaf.label[1:-1], leaf.layout
        name, meaning = namer.new(of, suffix), f"the {meaning} of `{of}`"
        type_, is_written = _TYPES[layout.dtype], role == "out"
        return Parameter(name, role, k, type_, meaning, layout.shape, is_written=is_written)

    spell = spelling.spell
    parameters = _arguments(plan, pointers, namer)
    for k, (path, shape, dtype) in enumerate(pointers.returned):
        name, meaning = namer.new(label(path)), "what is returned"
        if path[1:]:
            meaning += f" as `{spell(path)}`"
        parameters.append(
            Parameter(name, "returned", k, _TYPES[dtype], meaning, shape, is_written=True)
        )
    for k, leaf in enumerate(plan.directions.leaves if plan.directions else ()):
        what = plan.direction_name
        parameters.append(derivative("directions", k, leaf, f"_{what}", what))
    leaves = plan.derivatives.leaves if plan.derivatives else []
    for k, leaf in enumerate(leaves):
        given = "cotangent" if plan.has_reverse else "tangent"
        parameters.append(derivative("out", k, leaf, "_out", given))
    flagged = {leaf.argument: None for leaf in leaves if plan.has_reverse}
    for k in (k for k in flagged if k is not None):
        argument = spelling.names[k]
        meaning = f"0 adds the cotangent of `{argument}` to what is there, and 1 replaces that"
        parameters.append(
            Parameter(
                namer.new(f"zero_{argument}"), "args_to_zero", k, _FLAG, meaning, is_value=True
            )
        )
    summary = {
        "forward": "Runs `{}`.",
        "pullback": "Runs `{}`, and then its reverse sweep.",
        "pushforward": "Runs `{}`, and gives the tangents of its outputs.",
    }[kind].format(spelling.function)
    return Function(
        f"{library}_{kind}", summary, parameters, len(pointers.slots), len(spelling.names)
    )


def _arguments(plan: Plan, pointers: PointerMap, namer: Namer) -> list[Parameter]:
    written = {pointers.inputs[k].slot for _, k, _ in pointers.routes[1]}
    fixed = {slot for slot, _, size in pointers.fixed if size}
    parameters = []
    for slot, (path, leaf) in enumerate(pointers.slots):
        if (array := as_pointee(leaf)) is None:
            continue
        label, type_ = plan.spec.parameters.spell(path), _TYPES.get(array.dtype, OPAQUE)
        meaning = f"`{label}`" + ", which is written" * (slot in written)
        if slot in fixed:
            meaning += f", which must be {leaf}"
        parameters.append(
            Parameter(
                namer.new(label),
                "args",
                slot,
                type_,
                meaning,
                array.shape,
                _strides(array),
                is_value=array is not leaf and type_.llvm is not None,
                is_written=slot in written,
            )
        )
    return parameters


def _strides(array: np.ndarray[Any, Any]) -> tuple[int, ...] | None:
    return None if array.flags.c_contiguous else tuple(s // array.itemsize for s in array.strides)
