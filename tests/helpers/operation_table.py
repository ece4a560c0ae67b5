"""Every operation of the library, as a line of code on sample inputs.

A line may have several statements; its last one is the result. The names in `SAMPLES` that it
uses are its inputs, and it may write to them.
"""

# ruff: noqa: E501

# A shape, and the range of the values. Lengths of 3 become 0 in the test of empty inputs.
SAMPLES = {
    "u": ((3,), -2.0, 2.0),
    "v": ((4,), -2.0, 2.0),
    "w": ((4,), -2.0, 2.0),
    "p": ((4,), 0.3, 2.0),
    "q": ((4,), -0.9, 0.9),
    "x": ((7,), -2.0, 2.0),
    "z": ((), 0.5, 1.5),
    "A": ((3, 4), -2.0, 2.0),
    "B": ((3, 4), -2.0, 2.0),
    "C": ((4, 2), -2.0, 2.0),
    "P": ((3, 4), 0.3, 2.0),
    "M": ((4, 4), -0.5, 0.5),
    "L": ((14, 14), -0.2, 0.2),
    "T": ((2, 3, 4), -2.0, 2.0),
    "W": ((2, 4, 4), -0.5, 0.5),
}
# Arguments that are not differentiated, or that are not arrays.
OTHERS = {
    "s": 0.7,
    "t": -1.3,
    "n": 2,
    "I": [2, 0, -1, 2],
    "J": [[0, 1], [1, 1]],
    "K": [5, -3, 8, 1],
    "m": [True, False, True, True],
}

# Lines that hold one of these texts have no oracle before that version of the library.
NEEDS = {
    "np.cumulative_sum": ("numpy", "2.1.0"),
    "sp.softplus": ("scipy", "1.15.0"),
    ' triangular"': ("scipy", "1.15.0"),
    "sl.sqrtm": ("scipy", "1.16.0"),
    "sl.solve_triangular(W": ("scipy", "1.16.0"),
    "sl.solve_banded((1, 1), T": ("scipy", "1.16.0"),
}
TABLE = {
    "arithmetic": """
        A + v, A - B, A * u[:, None], A / P, -A, +A, abs(A)
        2 * A, 1.5 - A, 1 / P, A * s, s / P, n * A, A * K, A + m, A * z, z * z, A * [1, 2, 3, 4]
        A ** 2, A ** 3, P ** -1, P ** 0.5, P ** 1.7, 2 ** A, P ** B, P ** s, A ** n, A ** 0
        A // P, A % P, divmod(A, 0.7), np.fmod(A, P), np.modf(A), np.ldexp(v, K)
        np.frexp(v.real), np.i0(9 * v.real), np.divmod(v.real, 0.7, out=(w.real, None)), v[0] * Fraction(1, 3), Fraction(2, 3) / s
        A * np.float32(2), A * np.float64(2), v[0] * w[1], v[0] * s, v[0] * A, v * 10**20 / 1e20
        A < B, A <= 0, A == A, A != B, A > v, 0 >= A
        K + I, K * n, K // 2, K % 3, K / I[0], K ** 2, -K, abs(K), K << 1, K >> 1, K & 6, K | I, ~K
        m & (v > 0), m | (v > 0), m ^ m, ~m, m + m, m * m, m * 2, K.astype(np.int8) + 1, K < 10**10
        K.astype(np.uint8) * K.astype(np.int16), K.astype(np.int32) * v, K.astype(np.int8) < 300
        A += v; A -= B; A *= s; A /= P; A
        P **= 1.5; P %= 0.4; K //= 2; m &= v > 0; P, K, m
        M @= M.T; M
        z *= z; z
    """,
    "ufuncs": """
        np.exp(A), np.exp2(A), np.expm1(A), np.log(P), np.log2(P), np.log10(P), np.log1p(P)
        np.sqrt(P), np.square(A), np.reciprocal(P), np.sign(A), np.conj(A), np.rint(A)
        np.sin(A), np.cos(A), np.tan(q), np.sinh(A), np.cosh(A), np.tanh(A)
        np.arcsin(q), np.arccos(q), np.arctan(A), np.arcsinh(A), np.arccosh(p + 1), np.arctanh(q)
        np.cbrt(A), np.fabs(A), np.floor(A), np.ceil(A), np.trunc(A), np.fix(A), np.signbit(A)
        np.arctan2(A, B), np.hypot(A, v), np.copysign(A, B), np.heaviside(A, 0.5)
        np.logaddexp(A, B), np.logaddexp2(A, B), np.float_power(P, A), np.deg2rad(A), np.degrees(A)
        np.maximum(A, B), np.minimum(A, 0), np.fmax(A, v), np.fmin(A, v), np.maximum(K, I)
        np.isnan(A), np.isinf(A), np.isfinite(A), np.isposinf(v.real), np.isnan(K), np.sqrt(K * K)
        np.logical_and(A, m), np.logical_or(m, 0), np.logical_xor(m, v), np.logical_not(A)
        np.add(A, B, out=P), np.multiply(v, w, v), np.exp(w, out=(w,))
        np.add(v, 1, out=A); np.multiply(B, B, out=B, where=m); A, B
        np.sqrt(v, out=w, where=v.real > 0), np.add(K, I, out=p), np.add(K, I, dtype=float)
        np.add(A, B, order="F"), np.multiply(v, 2.5, out=K, casting="unsafe")
        np.subtract.outer(u, v), np.multiply.outer(A, u)
        np.clip(A, -1, 1), A.clip(0), A.clip(max=v), np.clip(A, B - 0.5, B + 0.5, out=P)
        np.round(v, 1), A.round(), K.round(-1), np.sinc(A), np.sinc(A / 100), np.nan_to_num(A)
        np.isclose(A, A + 1e-9), np.allclose(A, B), np.array_equal(v, v), np.angle(A), np.isreal(A)
        np.where(A.real > 0, A, B), np.where(m, 1.0, v), np.where(m, K, 0), np.where(z, s, 1)
        np.emath.sqrt(v), np.emath.log(p), np.emath.power(v, 2), np.real_if_close(v + 0j)
        np.array_equiv(v, A), np.shares_memory(x[::2], x[1::2]), np.may_share_memory(x[1:], x)
        np.select([v.real > 1, m], [w, 2 * v], 3.0), np.choose(I % 2, [v, w])
    """,
    "complex": """
        v + 1j * w, v * (1 - 2j), (v + 1j) / (w - 2j), np.exp(1j * v), (v * 1j).imag, v.real, v.imag
        c = v + 1j * w; c.real += 1; c.imag = q.real; c[0] = s; c *= c[::-1]; c
        c = v + 1j * w; c.conj(), abs(c), c ** 3, c ** -2, c ** 0.3, c[1] * s, c.sum(), c @ c
        c = complex(s, t); c * c, abs(c), c.conjugate(), 1 / c, c ** 2, c.real, s * 1j, c == c
        c = complex(s, t); cmath.exp(c), cmath.sqrt(c), cmath.polar(c), cmath.rect(s, t)
    """,
    "python numbers": """
        v[: min(n, math.inf)], max(-math.inf, n), s * 2, 3 - s, v[0] / 2, 1 / v[0], s < 1
        s + t, s - 1, 2 * s, s / t, s // t, s % t, s ** 2, s ** t, 2 ** s, t ** n, -s, abs(t)
        n + 1, n * n, n // 3, n % 3, n / 3, n ** 3, n << 2, n & 3, -n, n * s, divmod(7, n), n < s
        (s > t) & (n == 2), (s > t) + (s > 0), int(t), float(n), bool(s), round(t), round(s / 3, 2)
        float(v[0]), v[1].item(), int(v[2]), v.tolist(), A.item(5), np.float64(s), np.int64(t)
        max(s, t), min(s, 0.0), max(v[0] + 3, s, t), max(v), min([n, 5]), max(x * x for x in v.tolist())
        sum(v), sum(A), sum([s, t], 1), any(v > 0), all([s > 0, t > 0]), len(A), pow(s, 3)
        math.sqrt(s), math.exp(t), math.log(s), math.log(s, 3), math.log10(s), math.log1p(s)
        math.sin(t), math.cos(t), math.tan(s), math.asin(s), math.acos(s), math.atan(t)
        math.sinh(t), math.cosh(t), math.tanh(t), math.atan2(s, t), math.hypot(s, t, 1), math.expm1(t)
        math.erf(t), math.erfc(t), math.lgamma(s), math.gamma(t), math.pow(s, t), math.fabs(t)
        math.floor(t), math.ceil(t), math.trunc(t), math.isnan(s), math.radians(s), math.modf(t)
        math.ldexp(t, n), math.frexp(9 * t), math.remainder(9 * t, s), math.remainder(s, -t)
        [math.remainder(k / 2 * n, n) for k in range(-5, 6)], math.remainder(t, math.inf)
        math.fsum([s, t, 1e-20]), math.prod([s, t]), math.dist([s, 1], [t, s]), math.isclose(s, t)
        np.isscalar(s), np.ndim(A), np.shape(A), A.size, isinstance(s, float), np.iscomplexobj(v)
    """,
    "views": """
        A[1], A[:, 2], A[1:, ::2], A[::-1, -1], A[None, ..., None], A[-1, -2], z[()], z[...], A[5:]
        A[n], x[n : n + 3], x[:n], x[-n:], x[n::n], A[n - 1, -n], x[K[0]], x[K[3] : K[0]], x[: K[1]]
        x[K[0] :: -1], x[K[2] : K[3] : -2], x[K[3] : K[3] + 2], x[K[0] : K[3]], v[0][None]
        A.T, T.transpose(1, 0, 2), np.moveaxis(T, 0, -1), T.swapaxes(0, 2), T.mT, np.rollaxis(T, 2)
        A.reshape(2, -1), A.T.reshape(-1), T.reshape(6, 4), A.reshape((4, 3), order="F"), z.reshape(1)
        A.ravel(), A.ravel("F"), A.T.ravel("K"), A.flatten(), A[:, ::2].flatten("F"), A.flat[3:8]
        A[None].squeeze(), np.expand_dims(A, (0, 2)), np.atleast_1d(z), np.atleast_3d(v), A.view()
        np.broadcast_to(v, (2, 4)), np.broadcast_arrays(u[:, None], v), np.meshgrid(u, v)
        np.meshgrid(u, v, w, indexing="ij", sparse=True), np.flip(A), np.fliplr(A), np.rot90(A, 3)
        A.diagonal(1), np.diagonal(T, -1, 1, 2), np.lib.stride_tricks.sliding_window_view(x, 3)
        np.lib.stride_tricks.as_strided(x.copy(), (3, 3), (2 * x.itemsize, x.itemsize))
        A[1:] = A[:-1]; A[:, 0] = u; A[0, 1] = s; A[-1] = [1, 2, 3, v[0]]; A
        A[:] = v; B[...] = z; v[n:] = w[:n]; w[None] = p[None, None]; A, B, v, w
        M += M.T; M[::-1] *= M; M.reshape(-1)[::5] = 0; M
        x[: K[0]] += x[1 : K[0] + 1]; x[K[3] : K[0]].sum(), x
        A.flat[::5] = [1, 2]; B.flat = v; v.fill(s); np.copyto(w, p, where=m); A, B, v, w
    """,
    "indexing": """
        v[I], A[:, I], A[[0, 2], [1, 3]], A[J], A[J, 1], A[J, J], v[[]], A[I, None, 1:3]
        T[0, :, I], T[:, I, I], T[J, :, J], T[..., J], T[:, None, I, 0], A[np.ix_(I, m)]
        v[m], A[:, m], A[A.real > 0], T[0, :, m], v[True], v[v.real > 5], T[T[..., 0].real > 0]
        v[m].sum(), v[m].mean(), len(v[m]), (v[m] * w[m]).cumsum(), v[m] @ w[m], v[m][::-1][:2]
        np.concatenate([v[m], w[~m]]), v[m][-1], np.sort(v[m]), A[:, m].sum(axis=1), v[m].std()
        v[I] = w; A[:, J] = s; B[[0, 1], [1, 1]] += u[:2]; v, A, B
        v[m] = 0; A[A.real > 0] *= 2; w[m] = np.exp(p[m]); B[:, m] += q[m]; v, A, w, B
        k = A.real > 0; B[k] = A[k] * P[k] + 1; c = A[k]; k[0] = True; c[:1] = 0; c.sum(), A[k].sum(), B
        v[m] = u; A[u.real > 0] = w; p[v.real > 0] = q[v.real > 0] ** 2; v, A, p
        np.add.at(v, I, w); np.subtract.at(A, (J, J), s); np.multiply.at(p, I, q); v, A, p
        np.maximum.at(v, I, w); np.negative.at(p, I); np.add.at(A, (slice(None), I), B); v, p, A
        np.take(A, I), A.take(I, axis=1), v.take(K, mode="wrap"), v.take(K, mode="clip"), v.take(n)
        np.put(A, I, v); np.putmask(v, m, w); np.place(p, m, [s, 2]); A, v, p
        i = A.real.argsort(1); np.put_along_axis(B, i[:, :1], s, 1); np.take_along_axis(A, i, 1), B
        np.fill_diagonal(C, v[:3], wrap=True); C
        np.nonzero(A.real > 0), np.where(m), np.flatnonzero(m), np.argwhere(A.real > 0)
        np.compress(m, A, axis=1), np.extract(A.real > 0, B), np.count_nonzero(A.real > 0, axis=0)
        np.unravel_index(A.real.argmax(), A.shape), np.ravel_multi_index((J, J), (2, 3))
        np.bincount(I % 3), np.bincount(I % 3, v, minlength=5), np.add.reduceat(x, [0, 3, 2])
    """,
    "creation": """
        np.zeros(3), np.ones((2, n), int), np.full((2, 4), v), np.full(2, s), np.eye(3, 4, 1)
        np.zeros_like(A), np.ones_like(K, float), np.full_like(A, s), np.zeros_like(A, shape=2)
        np.array(A), np.array([s, 1, v[0]]), np.array([v, w]), np.array([[s, 0], u[:2]]), np.array(s)
        np.asarray(K, float), np.array(v, ndmin=2), np.asfortranarray(A), np.ascontiguousarray(A.T)
        A.copy(), np.copy(A.T), A.astype(np.float64), A.astype(bool), K.astype(np.float32)
        np.arange(n), np.arange(1, n + 5, 2), np.arange(t, s, 0.3), np.arange(n, dtype=float)
        np.linspace(s, t, 5), np.linspace(0, v, 3, endpoint=False, retstep=True), np.identity(n)
        np.logspace(s, t, 4), np.geomspace(s, 5, 4), np.fromiter((e * e for e in v), v.dtype)
        np.diag(v), np.diag(v, -1), np.diag(A), np.diagflat(A), np.tril(A), np.triu(T, 1), np.vander(v)
        M[np.triu_indices_from(M, 1)] = t; np.require(M, None, "C"); np.fill_diagonal(M, v); np.fill_diagonal(A, s); M, A
    """,
    "joining": """
        np.concatenate([A, B]), np.concatenate((A, B), axis=-1), np.concatenate([v, K, [s]])
        np.stack([A, B], axis=1), np.vstack([v, A]), np.hstack([u, s, v]), np.dstack([A, B])
        np.column_stack([u, A]), np.block([[A, u[:, None]], [v, s]]), np.append(A, v), np.stack(A)
        np.r_[v, 0.0, s], np.r_[0:3, v], np.c_[v, w], np.r_[0:s:3j], np.ogrid[t:s:3j, :n], np.mgrid[:2, 0:s:2j]
        np.split(A, 2, axis=1), np.array_split(x, 3), np.hsplit(x, [2, 5]), np.vsplit(M, 2)
        np.tile(A, 2), np.tile(v, (2, 1, 2)), np.repeat(A, 2, axis=0), v.repeat([1, 0, 2, 1])
        np.roll(A, 1), np.roll(A, -1, axis=1), np.roll(A, (1, 6), (0, 1)), np.roll(x, K[1])
        np.resize(v, (2, 3)), np.delete(A, 1, axis=1), np.insert(v, 1, s), np.insert(A, [0, 2], 1, 1)
        np.insert(A, 1, u, axis=1), np.insert(v, 2, w), np.delete(x, slice(1, 5, 2))
        np.pad(A, 1), np.pad(v, (0, 2), constant_values=s), np.pad(A, ((1, 0), (2, 1)), "edge")
        np.pad(A, 2, "wrap"), np.pad(A, 2, "reflect"), np.pad(v, 6, "symmetric"), np.pad(v, 5, "wrap")
        np.pad(A, 1, "mean"), np.pad(v, 2, "linear_ramp", end_values=(1, 2)), np.pad(v, 1, "maximum")
        np.pad(A, 2, "reflect", reflect_type="odd"), np.pad(v, 2, "symmetric", reflect_type="odd"), np.pad(x, 2, "mean", stat_length=(2, 3))
        np.r_["0,2", v, w], np.r_["-1", A, B], np.r_["1,2,0", v, 0:4], np.r_["0,3,1", v, w], np.c_[A, u], np.c_[s, t]
    """,
    "reductions": """
        A.sum(), A.sum(0), np.sum(T, axis=(0, 2), keepdims=True), K.sum(), m.sum(), z.sum()
        np.sum(A, 1, out=u), A.sum(where=m, initial=s), K.astype(np.int8).sum(), np.add.reduce(A)
        A.max(), A.min(axis=0), np.amax(T, -1, keepdims=True), A.max(1, initial=0, where=m), K.min()
        A.prod(), np.prod(T, axis=(0, 2)), A.prod(1, where=m), K.prod(), np.subtract.reduce(A, 1)
        A.argmax(), A.argmin(axis=0), np.argmax(T, 1, keepdims=True), m.argmin(), np.ptp(A, axis=1)
        (A.real > 0).any(), np.all(A, axis=0), m.all(), np.logaddexp.reduce(A.real), np.trace(A, 1)
        A.mean(), A.mean(axis=1, keepdims=True), K.mean(), A.mean(0, where=B.real > -3)
        A.var(), A.std(axis=1), np.var(T, (0, 1), ddof=1), np.average(A, 1, p), np.average(A)
        np.cov(A), np.cov(v, w, bias=True), np.corrcoef(A.real), np.cov(v)
        np.cov(A, aweights=p.real), np.cov(A, fweights=K * K, ddof=0), np.cov(v, w, fweights=[1, 2, 1, 3], aweights=p.real)
        A.cumsum(), np.cumsum(A, axis=0), A.cumprod(1), K.cumsum(), np.cumsum(v, out=w)
        np.maximum.accumulate(x), np.cumulative_sum(v, include_initial=True)
        A[0, 1] = np.nan; np.nansum(A), np.nanmean(A, 0), np.nanstd(A), np.nanprod(A, 1)
        A[0, 1] = np.nan; np.nanmax(A), np.nanmin(A, 1), np.nanargmax(A), np.nancumsum(A), np.nanmax(A, initial=0, where=m)
    """,
    "sorting": """
        np.sort(x), np.sort(A, axis=0), np.argsort(A, axis=None), np.partition(x, 3)[3]
        x.sort(); x
        np.median(x), np.median(A, axis=1, keepdims=True), np.quantile(A, [0.2, 1], axis=1)
        np.percentile(x, 30), np.searchsorted(np.sort(x), A), np.sort(K).searchsorted(5, "right")
        [np.quantile(x, [0.3, 0.75, 1], method=how) for how in ("lower", "higher", "midpoint", "nearest")], np.sort(v, order=None)
        np.digitize(v, [-1, 0, 1]), np.digitize(v, [1, 0, -1], right=True)
        x = x.real; np.histogram(x, 3), np.histogram(x, [-1, 0, 1.5], weights=x * x, density=True)
    """,
    "histograms and sets": """
        np.histogram2d(v.real, w.real, 2, weights=p.real), np.histogram_bin_edges(x.real, 3)
        np.histogramdd(C.real, [2, [-2, 0, 2]], [(-2, 2), None], True, p.real)
        np.unique(np.r_[v, v], return_counts=True), np.unique(I, True, True), np.sort_complex(v)
        y = np.r_[v, v[:2]]; np.unique_all(y), np.unique_counts(y), np.unique_inverse(y), np.sort(np.unique_values(y))
        y = np.r_[w, v[:2]]; np.union1d(v, y), np.intersect1d(v, y), np.setdiff1d(v, y), np.setxor1d(v, y)
        np.trim_zeros(np.r_[0, v, 0]), np.isin(K, I), np.union1d(K, I), np.lexsort((v, I))
        A[0, 1] = np.nan; np.nanmedian(A.real, 1), np.nanpercentile(A.real, [10, 60], axis=0)
    """,
    "callbacks": """
        np.vectorize(lambda a: a * a if a > 0 else 0, otypes=[float])(v.real)
        np.fromfunction(lambda i, j: i * s + j, (2, 3)), np.apply_over_axes(np.sum, T, [0, 2])
        np.apply_along_axis(lambda row: row[:2] * row.sum(), 0, A), np.apply_along_axis(np.sum, 1, A)
        [e * sum(k) for k, e in np.ndenumerate(C)], np.sum(A.flat), np.ndarray((2, 0))
        np.piecewise(x, [x.real < 0, x.real > 1], [np.exp, lambda y: y * y, s])
    """,
    "memory": """
        b = A.flatten(); c = b; b.shape = (2, -1); b[0] *= b[1]; c
        b = v.view(); b.shape = 2, 2; b[0] *= b[1]; b, v
        b = v * w; b.resize(2, 2); b.setflags(write=False); b, b.flags.writeable
        b = v.real.copy(); c = b.view((b * 1j).dtype); c *= c; b
        c = C * (1 + 2j); b = c.T.copy().view(c.real.dtype); b[:, ::2] *= b[:, 1::2]; b
        np.lib.stride_tricks.as_strided(x, (3, 2), (2 * x.strides[0], x.strides[0])) ** 2
        v * np.shares_memory(v, w), v * np.may_share_memory(v[:2], v[1:])
        b = np.gradient(M.T)[0]; b.reshape(-1)[0] = 7; b
        b = np.sort(M.T.real, 0), np.delete(M.T, 1, 1), W.T.prod(1); [a.ravel().fill(7) for a in b]; b
        b = np.searchsorted(np.sort(x.real), M.T.real), M[J.T, J.T]; [a.ravel().fill(7) for a in b]; b
        b = sl.solve_triangular(M + 2 * np.eye(4), C); b.T.reshape(-1)[0] = 7; b
    """,
    "products": """
        A @ v, u @ A, v @ w, A @ C, A.T @ B, T @ C, W @ W, u @ T, W @ M[None], J @ J, m @ m, K @ C
        np.matmul(A, M, out=B), np.dot(A, v, out=u.copy()), np.matmul(M, M, out=M)
        A.dot(C), np.dot(T, W), np.dot(s, v), np.inner(A, B), np.vdot(A, B), np.outer(u, A)
        np.tensordot(T, A), np.tensordot(T, W, ([0, 2], [0, 1])), np.kron(A, C), np.kron(v, A)
        np.cross(A.T, u), np.cross(A, B, axis=0), np.vecdot(A, v), np.linalg.multi_dot([u, A, C])
        np.einsum("ij,jk", A, C), np.einsum("ii", M), np.einsum("ii->i", M), np.einsum("ij->", A)
        np.einsum("...ij,...jk->...ik", T, W), np.einsum("ij,j,kj->ik", A, v, B, optimize=True)
        np.einsum("i,j->ij", u, v), np.einsum(A, [0, 1], v, [1], [0]), np.einsum("ji", A), np.einsum("ij,jk", A, C, order="F")
        np.einsum("ii->i", M)[:] = v; M
    """,
    "calculus": """
        np.diff(x), np.diff(A, 2), np.diff(A, axis=0, prepend=0), np.diff(m), np.ediff1d(v, s)
        np.gradient(x), np.gradient(A, s, 2.0), np.gradient(v, p.real.cumsum(), edge_order=2)
        np.trapezoid(A), np.trapezoid(A, p, axis=1), np.trapezoid(A, dx=s, axis=0)
        np.interp(x.real, p.real.cumsum() - 2, v), np.interp(s, [0, 1, 2, 3], v, left=t)
        np.interp(4 * x, p.cumsum(), v, period=9), np.unwrap(3 * x)
        np.convolve(x, v), np.convolve(v, x, "same"), np.convolve(x, u, "valid")
        np.correlate(x, v), np.correlate(x, v, "same"), np.correlate(v, x, "same")
        np.polyval(v, A), np.polyval([1, s], t), np.polynomial.polynomial.polyval(A, v)
        np.polyadd(u, v), np.polysub(u, v), np.polyder(v), np.polyint(v), np.polyfit(x, x**3, 2)
        np.polydiv(x, v + [4, 0, 0, 0]), np.polyint(v, 2, [s, t]), np.polyfit(x.real, x**3, 2, cov=True), np.polynomial.polynomial.polyfit(x, x**3, 2)
        np.polymul(v, w), np.poly(v.real), np.roots([1, s, 4]), np.polynomial.polynomial.polyval2d(v, w, M)
        np.polynomial.polynomial.polygrid2d(u, v, M)
        F = np.polynomial; F.chebyshev.chebval(A, v), F.legendre.legval(s, v), F.laguerre.lagval(u, C)
        F = np.polynomial; F.hermite.hermval(u, v), F.hermite_e.hermeval(u, v)
    """,
    "linalg": """
        la.norm(v), la.norm(A), la.norm(A, axis=1), la.norm(v, 1), la.norm(v, np.inf), la.norm(v, 3)
        la.norm(A, 1), la.norm(A, 2), la.norm(A, "nuc"), la.norm(T, axis=(1, 2), keepdims=True)
        M += 2 * np.eye(4); la.solve(M, v), la.solve(M, C), la.inv(M), la.det(M), la.slogdet(M)
        W += 2 * np.eye(4); la.solve(W, C), la.det(W), la.matrix_power(W, -3), la.cond(W)
        M += 3 * np.eye(4); la.cholesky(M), la.cholesky(M, upper=True)
        M += 2 * np.eye(4)[[2, 0, 3, 1]]; la.solve(M, C), la.det(M[1:, 1:]), la.det(W[:, :2, :2])
        L += 2 * np.eye(14); la.solve(L, L[0] ** 2), la.inv(L), la.cholesky(L), la.inv(M[:1, :1])
        M += np.diag([0, 2, 4, 6]); la.eigh(M), la.eigvalsh(M, "U"), la.eigh(M, "U")
        np.sort(la.eigvals(M + np.diag([0, 2, 4, 6]))), la.matrix_rank(A), la.tensorinv(M + 2 * np.eye(4), 1)
        la.eig(M + np.diag([0, 2, 4, 6])), la.eig(np.diag([1, 3, 5], 1) + M - np.diag([1, 3, 5], -1))[1] ** 2
        la.svd(A, full_matrices=False), la.svd(C)[1:], la.svdvals(T), la.svd(A)[2][: len(A)]
        la.svd(M), la.svd(L[:, :3], False), la.svd(L[:2], False), la.svd(M + np.diag([0, 2, -4, 6]), hermitian=True)
        la.qr(A), la.qr(C), la.qr(W), la.qr(C, "complete")[1], la.qr(C, "complete")[0][:, :2], la.qr(T, "r")
        la.pinv(A), la.pinv(C), la.lstsq(C, v), la.lstsq(A, u), la.pinv(M + 2 * np.eye(4), hermitian=True, rtol=None)
        L = np.stack([L, L.T]) + 2 * np.eye(14); la.solve(L, L[0, :, :3]), la.inv(L), la.slogdet(L), la.det(L / 2)
        la.tensorsolve((M + 2 * np.eye(4)).reshape(2, 4, 2), v, (0, 2)), la.eigh(W + np.diag([0, 2, 4, 6]))
    """,
    "fft": """
        fft.fft(x), fft.ifft(A, axis=0), fft.fft(v, 6, norm="ortho"), fft.fft2(A), fft.ifftn(T)
        fft.rfft(x.real), fft.rfft(v.real, norm="forward"), fft.rfft2(A.real), fft.ihfft(x.real)
        c = v + 1j * w; fft.irfft(c), fft.irfft(c, 7), fft.hfft(c), fft.irfftn(A * c, (3, 5), (0, 1))
        fft.fft(T, 3, 1), fft.fftn(T, (3, 2), (0, 0)), fft.rfftn(T.real, axes=(2, 0)), fft.rfft(x.real, 1), fft.irfft(v, 1)
        y = np.resize(L, (5, 30)); fft.fft(y), fft.rfft(y.real), fft.irfft(y, 30), fft.ifft2(y.T), fft.rfft(y.real, 2, 0), fft.irfft(y, 24, 0)
        fft.fft(L), fft.rfft(L.real, axis=0), fft.irfft(L, 14), fft.fft(x, 1024, norm="ortho")
        fft.fftshift(A), fft.ifftshift(x), fft.fftfreq(5, s), fft.rfftfreq(6, s)
    """,
    "scipy.fft": """
        scipy.fft.fft(x), scipy.fft.irfft(v), scipy.fft.rfft2(A.real), scipy.fft.dctn(A, norm="ortho")
        [scipy.fft.dct(x, k) for k in (1, 2, 3, 4)], [scipy.fft.idst(x, k) for k in (1, 2, 3, 4)]
        [scipy.fft.dst(A, k) for k in (1, 2, 3, 4)], [scipy.fft.dct(v.real, k, orthogonalize=True) for k in (1, 2, 3, 4)]
        scipy.fft.hfft2(A), scipy.fft.ihfftn(T.real), [scipy.fft.dct(v, k, 1) for k in (2, 3, 4)]
        c = v + 1j; scipy.fft.fft(c, overwrite_x=True); scipy.fft.dct(x, overwrite_x=True); c, x
        [scipy.fft.dst(x, k, norm="ortho") for k in (1, 3)], scipy.fft.idct(A, 1, 5, 0, "ortho")
    """,
    "scipy.integrate and scipy.spatial": """
        si.trapezoid(A, p), si.cumulative_trapezoid(A, p, initial=0), si.cumulative_trapezoid(M, dx=s, axis=0)
        si.simpson(x, dx=s), si.simpson(A, p.real.cumsum()), si.simpson(C), si.simpson(M, dx=0.5, axis=0)
        A = A.real; sd.cdist(A, M.real), sd.cdist(A, A, "cityblock"), sd.pdist(M.real, "sqeuclidean")
        d = sd.squareform(sd.pdist(M.real)); d, sd.squareform(d), sd.pdist(A.real, "chebyshev")
    """,
    "scipy.interpolate and scipy.stats": """
        ip.interp1d(KNOTS, x.real.astype(float))(q.real), ip.interp1d(p.real, w.real.astype(float), fill_value="extrapolate")(s)
        ip.interp1d(KNOTS, x.real.astype(float), "cubic", bounds_error=False, fill_value=(1, t))(2 * q.real)
        f = ip.CubicSpline(KNOTS, x.real.astype(float), bc_type="natural"); f(A.real), f(s, 1)
        [f(v.real.astype(float)) for f in CURVES], [CURVES[4](q.real, nu) for nu in (1, 3, 4)]
        GRID(C.real), GRID((v.real, s)), GRID((s, t)), GRID([0.2, s])
        v, p = v.real.astype(float), p.real.astype(float); norm.pdf(v, s, p), norm.logpdf(v, scale=p), norm.cdf(v), norm.logsf(t)
        p = p.real.astype(float) / 3; norm.ppf(p, t), norm.isf(p, scale=s), norm.sf(p), norm.logcdf(p), norm.cdf(p, 0, t)
    """,
    "scipy.linalg": """
        M += 2 * np.eye(4); sl.solve_triangular(M, v), sl.solve_triangular(M, C, 2, True, True)
        L += 2 * np.eye(14); sl.solve_triangular(L, L[0] ** 2), sl.solve_triangular(L, L.T, "C", True)
        A[1] += 6; sl.solve_banded((1, 1), A, v), sl.solve_banded((2, 0), A[[1, 0, 2]], C)
        M += 3 * np.eye(4); sl.solve(M, v), sl.solve(M, C, assume_a="sym"), sl.inv(M), sl.det(M)
        M = M @ M.conj().T + np.eye(4); sl.cho_solve(sl.cho_factor(M), v), sl.cholesky(M, True)
        M += 2 * np.eye(4)[[2, 0, 3, 1]]; f = sl.lu_factor(M); f, sl.lu_solve(f, v), sl.lu_solve(f, C, 1)
        M += np.diag([0, 2, 4, 6]); sl.eigh(M)[1] ** 2, sl.eigh(M, np.diag(p.real + 3), lower=False), sl.eigvalsh(M)
        M += np.diag([0, 2, 4, 6]); sl.eigh(M, subset_by_index=[1, 2])[1] ** 2, sl.eigvalsh(M, subset_by_value=(1, 5))
        M += np.diag([0, 2, 4, 6]); sl.eig(M)[0], sl.eig(M)[1] ** 2, np.sort(sl.eigvals(M)), sl.svd(M)
        L += 2 * np.eye(14); sl.solve_triangular(L.T, L[0], "T", False, True), sl.solve_triangular(L.T, L[:, :3])
        W += 3 * np.eye(4); sl.solve_triangular(W, C), sl.cho_solve(sl.cho_factor(W), v), sl.solve(W, C), sl.expm(W / 3)
        L[3] += 3; sl.solve_banded((1, 3), L[:5], L[6]), sl.solve_banded((0, 0), L[3:4], L.T), sl.solve_banded((5, 1), L[2:9, :4], v)
        T[:, 1] += 6; sl.solve_banded((1, 1), T, C)
        M += 3 * np.eye(4); [sl.solve(M, v, assume_a=kind) for kind in ("diagonal", "tridiagonal", "upper triangular", "pos", "her")]
        M = M.real + 3 * np.eye(4); sl.solve(M, v.real, transposed=True), sl.solve(M, v.real, assume_a="lower triangular", transposed=True)
        M += 2 * np.eye(4)[[2, 0, 3, 1]]; sl.lu(M), sl.lu(M, permute_l=True), sl.lu(M, p_indices=True)
        L += 2 * np.eye(14)[::-1]; f = sl.lu_factor(L); sl.lu_solve(f, L[0] ** 2), sl.lu_solve(f, L[:, :2], 2)
        A[2] = A[2].real + 9; f = sl.cholesky_banded(A); f, sl.cho_solve_banded((f, False), v), sl.cholesky_banded(A[::-1], lower=True)
        M += 3 * np.eye(4); sl.sqrtm(M), sl.solve_sylvester(M, M[:2, :2], C), sl.solve_continuous_lyapunov(M, W[0])
        sl.logm(M + 3 * np.eye(4)), sl.solve_discrete_lyapunov(M / 2, W[0], "bilinear"), sl.pinv(A, return_rank=True), sl.pinvh(M + 3 * np.eye(4), return_rank=True)
        sl.solve_discrete_lyapunov(M / 2, W[0]), sl.hankel(v, x), sl.solve_toeplitz(v + [9, 0, 0, 0], w), sl.pinvh(M + 3 * np.eye(4))
        Q, R = np.diag(p.real), np.eye(2) + C.conj().T @ C; sl.solve_continuous_are(M, C, Q, R), sl.solve_discrete_are(M, C, Q, R)
        sl.qr(M), sl.qr(C, mode="r"), sl.pinv(A, atol=1e-9), sl.lstsq(C, v, lapack_driver="gelsy")[0]
        A[2] += 9; sl.solveh_banded(A, v), sl.solveh_banded(A[::-1], C, lower=True)
        sl.pinv(C), sl.qr(C, mode="economic"), sl.lstsq(C, v), sl.circulant(v)
        d, e = np.arange(4) * 5 + v.real, w.real[1:]; sl.eigh_tridiagonal(d, e)[1] ** 2, sl.eigh_tridiagonal(d, e)[0], sl.eigvalsh_tridiagonal(d, e, "i", (1, 2))
        A[1] += 6; y = sl.solve_banded((1, 1), A, v, overwrite_b=True); y *= 2; v
        M += 3 * np.eye(4); sl.solve_triangular(M, v, overwrite_b=True); sl.solve(M, C, overwrite_b=True); v, C
        v = v + np.zeros(4); M = np.asfortranarray(M + 3 * np.eye(4)); f = sl.cho_factor(M, overwrite_a=True); sl.cho_solve(f, v, True); M, v
        sl.expm(M), sl.norm(v), sl.svdvals(A), sl.block_diag(A, C), sl.toeplitz(u, v)
    """,
    "scipy.ndimage": """
        [nd.map_coordinates(M, 1 + 2 * T.real, None, 1, mode, s) for mode in ("constant", "nearest", "grid-wrap")]
        nd.correlate(M, C.real), nd.convolve(M, C.real, mode="mirror"), nd.laplace(A, mode="wrap")
        nd.correlate1d(A, u.real, 1, mode="constant", cval=s), nd.convolve1d(x, v.real, origin=-1)
        nd.gaussian_filter(M, s, order=(1, 2)), nd.gaussian_filter(T, 0.5, axes=(2, 0)), nd.uniform_filter(T, 2, axes=1)
        nd.gaussian_laplace(M, 0.6), nd.gaussian_gradient_magnitude(M.real, 0.6), nd.convolve(M, C * 1j), nd.correlate1d(x, v * 1j)
        nd.sobel(A), nd.prewitt(M, 0, mode="wrap")
        nd.uniform_filter(A, (2, 3), mode="nearest"), nd.gaussian_filter(M, [s, 0])
    """,
    "scipy.signal": """
        sg.convolve(x, v), sg.fftconvolve(M, C, "same"), sg.correlate(C, M, "valid")
        sg.convolve2d(M, C, "same", "wrap"), sg.correlate(x, v, "same"), sg.convolve2d(M, C)
        [sg.fftconvolve(M, C[:, :1] * v[:3], mode, axes=1) for mode in ("full", "same", "valid")], sg.fftconvolve(v[None], M, "same", 1)
        sg.correlate2d(M, C), sg.correlate2d(M, C[:2], "same", "symm"), sg.correlate2d(M, C, "valid")
        sg.lfilter(v, [2, s, 0.1], x), sg.lfilter(w[:2], 2, A, axis=0)
        sg.tf2ss(v[:2], w), sg.tf2ss(C, v), sg.tf2ss(s, [2, s]), sg.tf2ss(s, w[:1])
        sg.lfilter(v, [2, s, 0.1], x, zi=w[:3]), sg.lfilter(q[:2], [1, s], C, 0, C[:1]), sg.lfilter(v, [1, s], w[:2], zi=q[:3])
        sos = np.insert(L[:2, :5], 3, 1, 1); sg.sosfilt(sos, x), sg.sosfilt(sos, M, 1, W[:, :, :2]), sg.sosfiltfilt(sos, L[:2].ravel())
        sg.filtfilt(q[:2], [2, s], x), sg.filtfilt(v, [2, s], L[:, :2], 0, "even", 3), sg.filtfilt(v, [1, s], x, padtype=None)
        L = L.real; sg.savgol_filter(L[:2], 5, 2), sg.savgol_filter(L[0], 7, 3, 1, 0.5, mode="mirror"), sg.hilbert(x.real), sg.hilbert(M.real, 6, 0)
        sg.detrend(x), sg.detrend(M, 0, "constant"), sg.welch(L.ravel(), 2.0, nperseg=16), sg.welch(L, 1, p.real, nfft=5, detrend="linear", scaling="spectrum", axis=0)
        sg.fftconvolve(np.tile(x, 50), np.tile(v, 70), "valid") / 100
    """,
    "scipy.sparse": """
        S = ss.coo_array((v, (I % 4, [1, 0, 3, 1])), (4, 4)); S @ w, w @ S, S.T @ C, S.tocsr().data
        S = ss.csr_matrix((v, [0, 2, 1, 1], [0, 2, 3, 4])); (S @ S.T * 2 - S).toarray(), S.diagonal()
        S = ss.diags([v, w[1:], s], [0, 1, -1]).tocsr(); S[[0, 2], :][:, 1:].toarray(), S[1, 2], S * w
        S = ss.diags_array(v) + ss.eye_array(4, k=1); ss.kron(S, S).sum(0), (S * M).toarray()
        S = ss.csr_array(M).tolil(); S[0, :] = 0; S[0, 0] = s; S[1, 2] += t; S.toarray()
        S = ss.spdiags(A, [-1, 0, 2], 4, 4).tolil(); S.setdiag(w); np.asarray(S.sum(axis=1)), S.todense().A
        S = ss.diags(v); ss.bmat([[S, None], [A, ss.eye(len(A))]]) @ x, ss.vstack([S, S]) @ w, ss.block_diag([S, C]).toarray()
        S = ss.csr_array(M); S[1:3, ::-1].toarray(), S[[0, 1], [1, 2]], S[m][:, m].toarray(), S.reshape(2, 8).toarray()
        S = ss.csr_matrix(M); (S**2).toarray(), S.mean(), S.trace(), S.getrow(1).toarray(), S[2].toarray(), S.real @ v
        S = ss.coo_array((v, ([0, 0, 1, 1], [0, 0, 1, 0]))); (S**2).toarray(), abs(S).toarray(), S.multiply(S.T).toarray()
        S = ss.csr_array(M); ss.tril(S).toarray(), ss.triu(S, 1) @ v, ss.kronsum(S, S[:2, :2]).toarray(), (S / p).toarray(), sla.norm(S)
        S = ss.csr_array((v, [0, 2, 1, 1], [0, 2, 3, 4])); S.data = S.data * w; S.sort_indices(); S.indices.astype(int), S.indptr.astype(int), S.toarray()
        S = ss.coo_array((v * w, ([0, 2, 2, 1], [0, 2, 2, 1]))); k = S.row.astype(int); S.sum_duplicates(); S.eliminate_zeros(); k, S.toarray()
        S = ss.csc_matrix((v * [1, 0, 1, 1], [0, 2, 1, 0], [0, 2, 3, 4])); [k.astype(int) for T in (S, S.T, S[:, 0], S[::-1], S.tocoo()) for k in T.nonzero()], S[:, ::-1].data
        S = ss.dok_array((4, 4), dtype=v.dtype); S[0, 1] = s; S[0, 1] += v[0]; S.tocsr() @ v, S.todia() @ w
        S = ss.csr_array(np.tril(M) + 3 * np.eye(4)); sla.spsolve_triangular(S, v), sla.splu(S.tocsc()).solve(v.astype(S.dtype), "H")
        S = ss.csr_array(M + 3 * np.eye(4)); sla.gmres(S, v, rtol=1e-14, M=ss.diags_array(1 / S.diagonal()))[0]
        ss.tril(ss.csr_array(np.ones((4, 4)))) @ v
        S = ss.csc_array(M + 3 * np.eye(4)); sla.spsolve(S, v), sla.splu(S).solve(C, "T")
        S = ss.csr_array(M @ M.conj().T + np.eye(4)); sla.cg(S, v, rtol=1e-14, maxiter=9)[0]
    """,
    "scipy.special": """
        v, p = v.real, p.real; sp.erf(v), sp.erfc(v), sp.gammaln(p), sp.gamma(p), sp.digamma(p)
        v, p = v.real, p.real; sp.expit(v), sp.logit(p / 3), sp.log_expit(v), sp.ndtr(v), sp.entr(p)
        v, p = v.real, p.real; sp.xlogy(v, p), sp.xlog1py(v, p), sp.rel_entr(p, 2), sp.betaln(p, 2)
        A = A.real; sp.logsumexp(A), sp.logsumexp(A, 1, p.real), sp.softmax(A, 0), sp.log_softmax(A)
        p = p.real; sp.j0(p), sp.j1(p), sp.y0(p), sp.y1(p), sp.i0(p), sp.i1(p), sp.k0(p), sp.k1(p)
        p = p.real; sp.jv(2, p), sp.yv(2, p), sp.iv(1.5, p), sp.kv(1, p), sp.i0e(p), sp.erfcx(p)
        p = p.real / 3; sp.erfinv(p), sp.erfcinv(p), sp.ndtri(p), sp.log_ndtr(p), sp.dawsn(p)
        v, p = v.real, p.real; sp.beta(v, p), sp.loggamma(p), sp.exprel(v), sp.exprel(v / 300), sp.huber(p, v)
        v = v.real; sp.polygamma(1, v), sp.eval_legendre(3, v), sp.eval_chebyt(n, v), sp.eval_hermite(4, v)
        v = v.real; sp.eval_laguerre(2, v), sp.softplus(v)
        p = p.real; sp.i1e(p), sp.k0e(p), sp.k1e(p), sp.ive(1, p), sp.kve(1, p), sp.jv(np.arange(4), p), sp.yn(2, p), sp.kn(1, p)
        sp.hankel1(0, p), sp.hankel2(1, p), sp.jv(1, p), sp.kv(0.5, p), sp.wofz(v), sp.erfi(q), sp.dawsn(v), sp.exp1(p)
        v, q = v.real, q.real; sp.ellipk(q), sp.ellipe(q), sp.airy(v), sp.fresnel(q), sp.sici(v), sp.voigt_profile(v, s, 2 * s)
        p, q = p.real, q.real; sp.betainc(2, 3, p / 3), sp.expn([0, 1, 2, 3], p), sp.hyp1f1(1, 2.5, p), sp.hyp2f1(1, 2, 3.5, q)
        v, p = v.real, p.real; sp.kl_div(p, 2), sp.pseudo_huber(p, v), sp.cosm1(v), sp.eval_hermitenorm(3, v), sp.logsumexp(v, b=-p, return_sign=True)
        p = p.real; sp.exp1(p), sp.expi(p), sp.gammainc(2, p), sp.gammaincc(2, p), sp.exp10(p)
    """,
}

IMPORTS = """
import cmath
import math
from fractions import Fraction

import numpy as np
import scipy.fft
import scipy.integrate as si
import scipy.interpolate as ip
import scipy.linalg as sl
import scipy.ndimage as nd
import scipy.signal as sg
import scipy.sparse as ss
import scipy.sparse.linalg as sla
import scipy.spatial.distance as sd
import scipy.special as sp
from numpy import fft
from numpy import linalg as la
from scipy.stats import norm

KNOTS = np.array([-1.0, -0.7, -0.2, 0.0, 0.3, 0.6, 1.0])
CURVES = [
    ip.interp1d(2 * KNOTS, np.exp(KNOTS)),
    ip.interp1d(KNOTS, np.exp(KNOTS), "quadratic", bounds_error=False, fill_value=0.0),
    ip.CubicSpline(KNOTS, np.abs(KNOTS), bc_type="periodic"),
    ip.PchipInterpolator(KNOTS, np.abs(KNOTS), extrapolate=False),
    ip.make_interp_spline(KNOTS, np.exp(KNOTS)),
    np.poly1d([1.0, -2.0, 0.5]),
    np.polynomial.Polynomial([1.0, -2.0, 0.5]),
    np.polynomial.Chebyshev([1.0, -2.0, 0.5], domain=[0, 3]),
]
GRID = ip.RegularGridInterpolator(
    (KNOTS, -2 * KNOTS), np.sin(np.arange(49.0)).reshape(7, 7), bounds_error=False, fill_value=2.0
)
"""
