"""`f` as a function that PyTorch or JAX can differentiate."""

from collections.abc import Callable
from typing import Any, Unpack

from pyad.call.arguments.selection import Default, Selector
from pyad.call.plan.prep_spec import PrepSpec
from pyad.interop.pure import PureFunction
from pyad.interop.sweeps import PULLBACK
from pyad.options import OptionKeywords, documents_options
from pyad.params import Params
from pyad.support.extras import require


@documents_options
def to_torch(
    f: Callable[..., Any],
    /,
    *args: object,
    outputs: Selector | Default = Default.OUTPUTS,
    wrt: Selector | Params | None = None,
    **options: Unpack[OptionKeywords],
) -> Callable[..., Any]:
    """Return a pure function from CPU tensors, one for each entry of `wrt`, to the outputs.

    The other arguments are those given here, which it never changes. It works with `backward`,
    forward mode, higher derivatives and `torch.func`. The keywords are those of `prepare_pullback`.

    Examples
    --------
    >>> import torch
    >>> def square(y, x):
    ...     y[:] = x * x
    >>> x = torch.tensor([1.0, 2.0], dtype=torch.float64, requires_grad=True)
    >>> pyad.to_torch(square, np.empty(2), np.ones(2))(x).sum().backward()
    >>> x.grad.tolist()
    [2.0, 4.0]
    """
    require("torch", "pyad.to_torch")
    from pyad.interop.for_torch import as_numpy, wrapped

    args = tuple(map(as_numpy, args))
    return wrapped(PureFunction(PrepSpec.of(PULLBACK, f, args, outputs, wrt, options), args))


@documents_options
def to_jax(
    f: Callable[..., Any],
    /,
    *args: object,
    outputs: Selector | Default = Default.OUTPUTS,
    wrt: Selector | Params | None = None,
    **options: Unpack[OptionKeywords],
) -> Callable[..., Any]:
    """Return a pure function from JAX arrays, one for each entry of `wrt`, to the outputs.

    The other arguments are those given here, which it never changes. It works under `jit` and
    `vmap`, and in both modes. The keywords are those of `prepare_pullback`.

    Examples
    --------
    >>> import jax
    >>> def square(y, x):
    ...     y[:] = x * x
    >>> squared = pyad.to_jax(square, np.empty(2), np.ones(2))
    >>> jax.jit(jax.grad(lambda x: squared(x).sum()))(jax.numpy.array([1.0, 2.0])).tolist()
    [2.0, 4.0]
    """
    require("jax", "pyad.to_jax")
    from pyad.interop.for_jax import as_numpy, wrapped

    args = tuple(map(as_numpy, args))
    return wrapped(PureFunction(PrepSpec.of(PULLBACK, f, args, outputs, wrt, options), args))
