"""A DataArray and a Dataset, as labels and parts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from pyad.record.labelled.formats import Format, Labels
from pyad.tracing import Array


def _data(variable: xr.Variable) -> Any:
    """Its array. One that is still in a file is loaded, as any use of it would do."""
    data = variable._data
    return data if isinstance(data, np.ndarray | Array) else variable.data


def _coordinates(variables: Mapping[Any, xr.Variable]) -> list[Any]:
    return [
        (name, v.dims, v._data.array if type(v) is xr.IndexVariable else v.values, v.attrs)
        for name, v in variables.items()
    ]


class _OfXarray(Format):
    copies_on_write = False

    def variables(self, value: Any) -> list[xr.Variable]:
        """Those of the parts."""
        raise NotImplementedError

    def holders(self, value: Any) -> Sequence[object]:
        return self.variables(value)

    def count(self, value: Any) -> int:
        return len(self.variables(value))

    def part(self, value: Any, k: int) -> Any:
        return _data(self.variables(value)[k])

    def parts(self, value: Any) -> list[Any]:
        return list(map(_data, self.variables(value)))

    def can_follow(self, value: Any) -> bool:
        return all(
            isinstance(v._data, Array)
            or (v.chunks is None and type(_data(v)) is np.ndarray and v.dtype != object)
            for v in self.variables(value)
        )

    def with_parts(self, value: Any, arrays: Mapping[int, Any], *, only: bool = False) -> Any:
        made = value.copy(deep=False)
        if self is DATA_ARRAY:  # It may be a coordinate.
            made._variable = made._variable.to_base_variable()
        variables = self.variables(made)
        for k, array in arrays.items():
            variables[k]._data = array  # The public way would convert a tracer.
        if only and len(arrays) < len(variables):
            return made.drop_vars([name for k, name in enumerate(made) if k not in arrays])
        return made

    def skeleton(self, value: Any) -> Any:
        made = super().skeleton(value)
        for variable in made.coords.variables.values():
            if type(variable) is not xr.IndexVariable:
                variable._data = np.array(variable.values)
        return made

    def axes(self, value: Any) -> object:
        names = list(value) if self is DATASET else None
        dims = [(v.dims, v.shape) for v in self.variables(value)]
        coordinates = value.coords.variables
        indexes = [(k, coordinates[k].to_index()) for k in sorted(value.xindexes, key=str)]
        return names, dims, indexes

    def aligned(self, result: Any, operands: Sequence[Any], axis: object) -> list[list[Any]]:
        targets = dict(result.data_vars) if self is DATASET else {None: result}

        def spread(operand: Any, name: object, target: xr.DataArray) -> Any:
            if isinstance(operand, xr.Dataset):
                operand = operand[name]
            if not isinstance(operand, xr.DataArray):
                return np.asarray(operand)
            indexes = operand.xindexes.items()
            if any(k in target.xindexes and not x.equals(target.xindexes[k]) for k, x in indexes):
                _, operand = xr.align(target, operand, join="left", copy=False)
            return operand.variable.set_dims(target.dims).data

        return [[spread(x, *target) for target in targets.items()] for x in operands]


class _DataArray(_OfXarray):
    kind = xr.DataArray
    has_one_part = True
    state = ("_variable", "_coords", "_indexes", "_name")
    accessors = ("coords", "indexes", "loc")
    metadata = ("dims", "dtype", "name", "nbytes", "ndim", "shape", "size")

    def variables(self, value: Any) -> list[xr.Variable]:
        return [value.variable]

    def labels(self, value: Any) -> Labels:
        return Labels((value.dims, value.name, value.attrs, _coordinates(value._coords)))


class _Dataset(_OfXarray):
    kind = xr.Dataset
    state = ("_variables", "_coord_names", "_dims", "_indexes", "_attrs")
    accessors = ("coords", "data_vars", "indexes", "loc")
    metadata = ("nbytes",)

    def variables(self, value: Any) -> list[xr.Variable]:
        return [v for name, v in value._variables.items() if name not in value._coord_names]

    def labels(self, value: Any) -> Labels:
        variables, names = value._variables.items(), value._coord_names
        parts = [(name, v.dims, v.attrs) for name, v in variables if name not in names]
        coordinates = _coordinates({name: v for name, v in variables if name in names})
        return Labels((parts, value.attrs, coordinates))


DATA_ARRAY, DATASET = _DataArray(), _Dataset()
