"""Labelled data: the objects of pandas and xarray, as traced arrays under fixed labels.

    def f(x, rain):                     # a Series: its index is guarded, and its array an input
        lagged = rain.shift(1)          # pandas shifts a Series of positions, which says what moves
        return (x * lagged).mean()      # pandas aligns; NumPy's tracers compute, and skip the NaN

No label is ever looked up here. The library runs each operation on samples, which gives the labels,
the dtypes and the errors, and the tracers do to the numbers what it did.

Reading order:

- `formats`: how a real object is taken apart into labels and arrays.
- `tables`, `external`: the state behind a stand-in, for an object of `f` and for an older one.
- `real_values`: the way back to the library, for what has no derivative.
- `positions`, `stores`: operations that only move numbers, and those that write them.
- `arithmetic`, `reductions`, `groups`: operations that compute.
- `methods`, `numpy_calls`, `stand_in`: how each use reaches those operations, and what `f` holds.
- `for_pandas` with `pandas_*`, and `for_xarray` with `xarray_formats`: the two plug-ins.
"""
