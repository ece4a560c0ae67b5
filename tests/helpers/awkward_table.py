"""Library functions on the inputs where a second implementation tends to part from the first.

The lines are as in `operation_table`, and may use these inputs too.
"""

# ruff: noqa: E501

import numpy as np

nan, inf = np.nan, np.inf
_FIELD = np.sin(np.arange(30.0)).reshape(5, 6)

AWKWARD = {
    "gap": [0.3, -1.1, nan, 1.9, -0.4, 0.6, 1.2],
    "peak": [0.3, -1.1, 0.7, inf, -0.4, 0.6, 1.2],
    "wild": [-inf, 1.0, inf, inf, 2.0, nan, -inf],
    "far": 1e15 + np.array([0.0, 3, 1, 4, 1, 5, 9]),
    "flat": [0.1] * 7,
    "even": np.arange(7.0),
    "steps": [0.0, 1, 1, 2, 3, 4, 4],
    "mixed": [0.0, 3, 1, 2, 5, 4, 6],
    "halves": np.arange(-1, 7.5, 0.5),
    "single": np.float32([0.3, -1.1, 0.7, 1.9, -0.4, 0.6, 1.2]),
    "waves": np.exp(1j * np.arange(7.0)),
    "small": np.uint8([3, 200, 1, 0, 7, 90, 250]),
    "one": [1.5],
    "none": np.zeros(0),
    "naught": np.zeros(4),
    "low": [0.0, 0.0, 2.0, -1.0],
    "field": _FIELD,
    "holed": np.where(np.arange(30).reshape(5, 6) == 14, nan, _FIELD),
    "cross": [[0.0, 1, 0], [1, -4, 1], [0, 1, 0]],
    "long": np.cos(np.arange(700.0) ** 2),
}

# The library's value, type, shape and dtype, or its error.
VALUES = {
    "differences": """
        np.diff(wild), np.diff(one), np.diff(small, prepend=0), np.diff(single, append=1.0), np.diff(none), np.diff(z), np.diff(x, 9)
        np.ediff1d(m), np.ediff1d(K, s), np.ediff1d(none, s), np.ediff1d(single, [s], t), np.ediff1d(field, to_begin=cross)
        np.gradient(gap, even), np.gradient(gap, np.arange(7)), np.gradient(peak, even, edge_order=2), np.gradient(gap, mixed), np.gradient(far, even / 4)
        np.gradient(wild, edge_order=2), np.gradient(peak[1:], s, edge_order=2), np.gradient(peak, even**2, edge_order=2), np.gradient(x, steps), np.gradient(flat, 0.1, edge_order=2)
        np.gradient(single, even), np.gradient(small, s), np.gradient(x, small), np.gradient(x, waves), np.gradient(one), np.gradient(x, v), np.gradient(field, even[:5])
        np.gradient(field, s, axis=()), np.gradient(z), np.gradient(holed, even[:5], s), np.gradient(field, field, axis=0), np.gradient(x, edge_order=3)
        np.unwrap(small, period=8), np.unwrap(K, period=5), np.unwrap(single * 5), np.unwrap(5 * gap), np.unwrap(single, period=np.float64(2)), np.unwrap(even, 0.1, period=2), np.unwrap(one)
    """,
    "integrals": """
        np.trapezoid(wild), np.trapezoid(one), np.trapezoid(none), np.trapezoid(small, dx=s), np.trapezoid(field, even[None, :6]), np.trapezoid(x, v), np.trapezoid(field, dx=even[:5])
        si.trapezoid(single, even), si.trapezoid(single, dx=np.float64(2)), si.trapezoid(field, even[:5, None], axis=1), si.trapezoid(x, waves), si.trapezoid(small, even), si.trapezoid(T, A, axis=1)
        si.cumulative_trapezoid(field, dx=even[:6], axis=0), si.cumulative_trapezoid(field, dx=even[:5, None]), si.cumulative_trapezoid(small, even), si.cumulative_trapezoid(single, dx=np.float64(2))
        si.cumulative_trapezoid(one, initial=0), si.cumulative_trapezoid(none), si.cumulative_trapezoid(x, dx=1j), si.cumulative_trapezoid(T, A), si.cumulative_trapezoid(x, v), si.cumulative_trapezoid(x, initial=1), si.cumulative_trapezoid(gap, mixed)
        [si.simpson(x[:k], x=steps[:k]) for k in range(1, 8)], si.simpson(x[:6], x=steps[1:]), si.simpson(x, x=mixed), si.simpson(x, x=0 * even), si.simpson(x[:4], x=steps[[0, 3, 4, 3]])
        si.simpson(x, dx=0.0), si.simpson(v, dx=0.0), si.simpson(none), si.simpson(peak), si.simpson(wild[:4]), si.simpson(small, dx=s), si.simpson(waves, dx=1j), si.simpson(x, x=small), si.simpson(T, x=A)
        si.simpson(single), si.simpson(single[:6]), si.simpson(single[:2]), si.simpson(single, x=single), si.simpson(field.astype("f")), si.simpson(field.astype("f"), x=even[:5], axis=0)
        si.simpson(field, dx=even[:6], axis=0), si.simpson(field, dx=even[:5]), si.simpson(field, x=field[:1]), si.simpson(field[:, :2], dx=even[:5]), si.simpson(x, x=v)
    """,
    "interp": """
        np.interp(halves, steps, x), np.interp(halves, even, wild), np.interp(halves, even, gap), np.interp(wild, even, flat), np.interp(wild, one, one, s, t), np.interp(halves, even, far[::-1] ** (6 - even))
        np.interp(halves, even[::-1], x), np.interp(halves, mixed, x), np.interp(halves[::-1], mixed, x), np.interp(s + 1, mixed[:4], v), np.interp(halves, [0, 0, 1], u), np.interp(halves, even, waves + peak)
        np.interp(halves, [-np.inf, 0, 1, np.inf], v), np.interp(waves, even, x), np.interp(x, waves, x), np.interp(x, even, x, 1j), np.interp(single, single.cumsum() + 3 * even, single), np.interp(none, even, x), np.interp(x, none, none)
        np.interp(9 * x, steps, x, period=-4), np.interp(x, even, x, period=0), np.interp(x, even, v), np.interp(z, small[:2], m[:2]), np.interp(x, even, x, left=v), np.interp(x, even, waves, s, 1j), np.interp(x, one, one, period=2)
    """,
    "interpolators": """
        ip.interp1d(steps, x)(steps), ip.interp1d(steps, x, fill_value="extrapolate")(halves), ip.interp1d(even, wild)(even), ip.interp1d(mixed, gap, bounds_error=False)(halves), ip.interp1d(even, waves + gap)(even)
        ip.interp1d([0, 1, 1, 2], [0, 0, 1, 1.0])(steps[:4]), ip.interp1d([0, 1, 1, 2], [0, 0, 1, 1.0], fill_value="extrapolate")(steps), ip.interp1d([0, 1], [np.inf, 1])(steps[:2]), ip.interp1d(one, one)(one), ip.interp1d(single, x)(single / 2)
        ip.interp1d(steps, x, "slinear")(one), ip.interp1d(even, gap, "slinear")(even), ip.interp1d(range(6), holed, "cubic")(one), ip.interp1d(range(7), x, "cubic")(gap**2), ip.interp1d(range(3), u, "cubic")(one), ip.interp1d([0, 2, 1, 3], v, "quadratic", assume_sorted=True)(one)
        ip.interp1d(even, x, bounds_error=True, fill_value="extrapolate")(halves), ip.interp1d(even, x, bounds_error=0, fill_value=1j)(halves), ip.interp1d(even, x, fill_value=v)(one), ip.interp1d(even, x, fill_value="edge")(halves), ip.interp1d(even, x, bounds_error=2)(halves)
        ip.interp1d(even[:2], T, axis=0, bounds_error=False, fill_value=(v, u[:, None]))(halves), ip.interp1d(even, x, bounds_error=False, fill_value=[s])(halves), ip.interp1d(even, x)(none), ip.interp1d(even, x)(waves), ip.interp1d(mixed, x, assume_sorted=True)(even)
        ip.CubicSpline(range(7), gap)(one), ip.CubicSpline([0, 1, 1], u)(one), ip.CubicSpline(np.arange(7) / 7, far)(halves / 7, 1), ip.CubicSpline(range(7), x)(wild), ip.CubicSpline(range(7), x)(gap, 4), ip.CubicSpline(range(7), x)(x, -1), ip.CubicSpline(np.arange(2), v[:2])(x)
        ip.CubicSpline(range(7), x)(even, 3), ip.CubicSpline(range(7), x, extrapolate=False)(halves), ip.CubicSpline(range(7), waves, extrapolate="periodic")(halves), ip.CubicSpline(np.arange(6), field, 1, "clamped")(cross, 2), ip.CubicSpline([0], one)(x)
        ip.PPoly([[1.0, 2, 3], [4, 5, 6]], [3, 2, 2, 0])(halves), ip.PPoly([[1.0, 2], [4, 5]], [3, 2, 0], "periodic")(halves), ip.PPoly([[1.0, 2, 3]], [0, 1, 2, 2])(np.r_[halves, wild])
        f = ip.BSpline([0, 0, 0, 1, 1, 1, 2, 2, 2], [1.0, 2, 4, -1, 3, 5], 2); f(halves), f(halves, 1), f(halves, 2), f(gap, 3), f(halves, extrapolate="periodic"), f(x, -1)
        ip.BSpline([0, 1, 2], [1.0, 2], 0)(gap), ip.BSpline([0, 0, 1, 1, 1], [1.0, 2, 3], 1)(steps[:2]), ip.BSpline([0, 0, 0, 1, 1], [1.0, 2, 3], 1)(halves)
        GRID(np.c_[gap, 9 * x]), GRID((wild, s)), GRID(np.c_[KNOTS, 2 * KNOTS] + 0 * s), GRID(u), GRID(field[:0, :2])
    """,
    "convolutions": """
        np.convolve(x, gap), np.convolve(gap, x), np.convolve(long[:20], peak, "same"), np.convolve(gap[:4], x, "same"), np.correlate(x, gap[1:5], "full"), np.correlate(peak[:4], x, "same"), np.convolve(small, small), np.convolve(m, m)
        np.convolve(x, none), np.convolve(z, x), np.convolve(x, field), np.convolve(x, v, "other"), np.correlate(z, x), np.correlate(v, waves, "full"), np.convolve(single, one), np.convolve(x, v, 1)
        y = np.resize(field, (20, 20)); y[0, 0] = np.nan; k = np.ones((17, 17)); sg.convolve2d(y, k, "same"), sg.correlate2d(y, k, "valid"), sg.convolve(y, k, "same", "direct"), sg.correlate(y, k, "valid", "direct")
        y = np.exp(-np.arange(300.0)) * s; np.log(sg.convolve(y, y, method="direct")), np.log(sg.correlate(y, y, method="direct")), np.log(sg.convolve(y, y))
        sg.convolve(gap, v), sg.convolve(x, gap[:4]), sg.convolve(gap, v, method="fft"), sg.correlate(gap, v, method="fft"), sg.convolve(x, v, method="other"), sg.convolve(field, holed[:3, :3], "same"), sg.convolve(v, gap, "same"), sg.convolve(cross, holed)
        sg.fftconvolve(gap, v), sg.fftconvolve(holed, cross, "same"), sg.fftconvolve(holed, v[None], axes=1), sg.fftconvolve(holed, v[None]), sg.fftconvolve(gap, one), sg.fftconvolve(x, none), sg.fftconvolve(z, z), sg.fftconvolve(field, cross, axes=0)
        sg.fftconvolve(single, single), sg.fftconvolve(small, x), sg.fftconvolve(long, long[:300], "same"), sg.fftconvolve(waves, long[:300], "valid"), sg.convolve(single, small, method="fft"), sg.fftconvolve(field, field[:1].T, "valid"), sg.fftconvolve(field, cross, axes=()), sg.fftconvolve(v[None], field, "same")
        y = np.resize(long, 6000); y[0] = np.nan; sg.oaconvolve(y, long[:300])[5000:], sg.oaconvolve(y, v)[5000:], sg.oaconvolve(x, none)
        sg.correlate(v, x[:6], "same", "direct"), sg.correlate(v, x[:6], "same"), sg.correlate(C, field, "same", "direct"), sg.correlate(field, C, "same", "direct"), sg.correlate(v, waves, "valid", "direct"), sg.correlate(z, z), sg.convolve(x, none), sg.convolve(field, field.T, "valid")
        sg.convolve2d(J, cross, fillvalue=0.5), sg.convolve2d(field, cross, fillvalue=1j), sg.convolve2d(C, field, "same", "symm"), sg.convolve2d(C, field, "full", "wrap"), sg.convolve2d(field, cross, fillvalue=v), sg.convolve2d(holed, cross), sg.convolve2d(field, x)
        sg.correlate2d(C, field, "same"), sg.correlate2d(C, field, "valid"), sg.correlate2d(field, C * 1j, "full", "wrap"), sg.correlate2d(C, field * 1j, "valid"), sg.convolve2d(field, cross, "valid", "other"), sg.convolve2d(field.astype("f"), cross, fillvalue=0.1)
    """,
    "filters": """
        sg.lfilter(v, 1, gap), sg.lfilter(v, 2, gap[::-1], zi=u), sg.lfilter(gap[:4], 1, x), sg.lfilter(v, [1, s], gap), sg.lfilter(v, [0, s], x), sg.lfilter(single[:2], single[3:5], x), sg.lfilter(single[:2], single[3:5], single), sg.lfilter(small[:2], small[:1], single)
        sg.lfilter(v, [1, s], none), sg.lfilter(v, [1, s], field, zi=u), sg.lfilter(v, [1, s], field, zi=u[None]), sg.lfilter(v, [1, s], x, zi=v), sg.lfilter(s, 2, x, zi=none), sg.lfilter(v, [1, s], z), sg.lfilter(none, 1, x), sg.lfilter(v, [1, s], small), sg.lfilter(v, [1, s], x, zi=waves[:3])
        y = long[:60]; y[30] = np.nan; sg.filtfilt(u, 1, y), sg.filtfilt(u, [1, s], y), sg.filtfilt(u, [1, -1], y[:20]), sg.filtfilt(v, [1, s], x), sg.filtfilt(single[:2], single[3:5], single), sg.filtfilt(v[:2], [1, s], x, padlen=0), sg.filtfilt(v[:2], [1, s], small)
        sos = np.array([[s, 1, 0, 1, 0.5, 0]]); sg.sosfilt(sos, gap), sg.sosfilt(sos, field, zi=T[:1, :1, :2]), sg.sosfilt(sos, x, zi=C[:2]), sg.sosfiltfilt(sos, x), sg.sosfilt(sos.astype("f"), single), sg.sosfilt(2 * sos, x), sg.sosfilt(sos[0], waves), sg.sosfiltfilt(sos, v)
        sg.savgol_filter(gap, 3, 1, mode="nearest"), sg.savgol_filter(single, 5, 2), sg.savgol_filter(x, 5, 2, mode="reflect"), sg.savgol_filter(x, 5, 2, 3), sg.savgol_filter(x, 9, 2), sg.savgol_filter(x, 1, 0), sg.savgol_filter(peak, 3, 1, mode="constant", cval=s), sg.savgol_filter(x, 3, 3)
        sg.detrend(gap), sg.detrend(gap, type="c"), sg.detrend(one), sg.detrend(single), sg.detrend(waves), sg.detrend(x, type="other"), sg.hilbert(single), sg.hilbert(gap), sg.hilbert(one), sg.hilbert(x, 0), sg.hilbert(waves)
        sg.welch(x), sg.welch(x, window=p, nperseg=3), sg.welch(v, window=x), sg.welch(single, nperseg=4), sg.welch(single, window=p), sg.welch(waves, nperseg=4), sg.welch(gap, nperseg=2), sg.welch(small, window=p)
        sg.welch(x, nperseg=4, noverlap=4), sg.welch(x, nperseg=4, nfft=3), sg.welch(x, nperseg=0), sg.welch(x, nperseg=3, noverlap=-1), sg.welch(x, nperseg=4, detrend=False, return_onesided=False), sg.welch(field, nperseg=1, axis=0), sg.welch(x, nperseg=4.0), sg.welch(x, window=v, scaling="spectrum")
    """,
    "ndimage": """
        nd.convolve(holed, cross), nd.correlate(holed, np.eye(3), mode="constant", cval=np.inf), nd.correlate(field, 1e-17 * cross) * 1e17, nd.correlate(x, gap[:4]), nd.correlate1d(gap, [1, 0, 2]), nd.convolve(gap, low), nd.convolve(gap + 0j, low), nd.correlate(gap, low + 0j)
        nd.laplace(holed), nd.sobel(holed), nd.gaussian_filter(holed, 0.3, 1), nd.uniform_filter(holed), nd.uniform_filter1d(peak, 2), nd.uniform_filter1d(wild, 3, mode="wrap"), nd.uniform_filter1d(x, 3, mode="constant", cval=np.nan), nd.uniform_filter1d(gap, 1)
        y = 10 * field; nd.uniform_filter(y, 3, np.int32), nd.gaussian_filter(y, 1, output=int), nd.sobel(y, output="i2"), nd.laplace(y, np.int8), nd.uniform_filter1d(3 + 0 * even, 6, output=int), nd.gaussian_gradient_magnitude(y, 1, int), nd.map_coordinates(y, 2 + T[:, 0], int, 1)
        y = np.zeros((5, 6), int); nd.uniform_filter(10 * field, output=y) is y, y, nd.correlate(small, v), nd.correlate(small, v, float), nd.gaussian_filter(small, s, output=float), nd.map_coordinates(small, p[None], float, 1), nd.map_coordinates(small, p[None], order=1)
        y = (1000 + field).astype("f"); nd.laplace(y, float), nd.gaussian_filter(y, 1, 1, float), nd.sobel(y, output=float), nd.correlate(y, cross.astype("f") / 3), nd.uniform_filter(y, output=float), nd.correlate1d(single, v, output=float, mode="constant", cval=0.1)
        nd.correlate(waves, v, float), nd.correlate(waves, v, x), nd.correlate(x, v, waves), nd.correlate(x, v, v), nd.correlate(x, waves[:2], cval=1j), nd.correlate(single, waves[:2]), nd.correlate(waves, v, mode="constant", cval=1j), nd.gaussian_gradient_magnitude(waves, 1)
        nd.correlate(x, v, origin=2), nd.convolve(x, v, origin=-2), nd.correlate(x, none), nd.correlate(field, v), nd.correlate1d(x, cross), nd.correlate1d(x, none), nd.correlate(x, v, mode="other"), nd.correlate(one, x, mode="mirror"), nd.correlate1d(v[:2], x), nd.correlate(none, v)
        nd.gaussian_filter1d(far, 1, order=1), nd.correlate1d(far, [0.1, -0.7, 0, 0.7, -0.1]), nd.convolve1d(wild, [1, 0, -1]), nd.correlate1d(x, [-0.3, 0.3]), nd.gaussian_gradient_magnitude(flat, 1) == 0, nd.sobel(field, 0, field), nd.laplace(x, x)
        nd.uniform_filter1d(x, 0), nd.uniform_filter(x, 2.5), nd.uniform_filter(x, 0), nd.gaussian_filter(x, 0), nd.gaussian_filter1d(x, 1, radius=-1), nd.gaussian_filter1d(x, -1), nd.gaussian_filter1d(x, 0.1, order=1), nd.gaussian_filter(field, [1, 2, 3]), nd.gaussian_filter(z, 1), nd.laplace(z)
        nd.gaussian_laplace(field, [1, 0.5], mode=["wrap", "nearest"]), nd.gaussian_laplace(field, 1, radius=2), nd.gaussian_gradient_magnitude(field, 1, truncate=2), nd.gaussian_gradient_magnitude(field, 1, mode="constant", cval=s), nd.gaussian_laplace(field, 0)
        nd.correlate(field, v, axes=0, origin=1), nd.convolve(T, C, axes=(2, 0)), nd.gaussian_laplace(T, [1, 0.5], axes=(2, 0)), nd.laplace(field, axes=()), nd.gaussian_gradient_magnitude(field, 1, axes=1), nd.convolve(field, C, axes=(1, 0), origin=(1, 0))
        [nd.map_coordinates(y, halves[None], None, 1, mode, s) for y in (gap, peak[:5], gap[:4], gap[1:], one, waves) for mode in ("constant", "nearest", "grid-wrap")]
        nd.map_coordinates(x, wild[None], order=1, cval=s), nd.map_coordinates(x, waves[None], order=1), nd.map_coordinates(x, p, order=1), nd.map_coordinates(single, p[None], order=1), nd.map_coordinates(x, none[None], order=1), nd.map_coordinates(field, p[None], order=1)
    """,
    "order statistics": """
        np.nanmedian(np.r_[1, 2, peak[3], gap[2]]), np.nanmedian(wild), np.nanmedian(wild[1:]), np.nanmedian(np.c_[wild, gap], 1), np.nanmedian(gap[2:3]), np.nanmedian(single), np.nanmedian(waves), np.nanmedian(small), np.nanmedian(holed, (0, 1), keepdims=True)
        np.median(wild[:4]), np.median(gap), np.median(holed, 0), np.median(single[1:]), np.median(waves), np.median(none), np.nanmedian(none), np.median(field[:0], 0), np.median(field[:0], 1), np.median(z), np.median(field, ()), np.median(small[1:])
        [np.quantile(y, np.arange(9) / 8, method=how) for y in (peak, -peak, wild[:5], wild[:2], gap, one, small) for how in ("linear", "lower", "higher", "midpoint", "nearest")]
        np.quantile(np.r_[-1e16, s], 1), np.quantile(np.r_[-1e16, s], 1.0), np.quantile(peak, 1), np.quantile(peak, [0, 1]), np.quantile(K, n - 1), np.quantile(single, s), np.quantile(single, [s]), np.quantile(single, single[:1]), np.percentile(single, 30), np.percentile(single, [30])
        np.quantile(waves, s), np.quantile(x, t), np.quantile(x, gap), np.quantile(x, none), np.quantile(none, s), np.quantile(x, s, method="other"), np.quantile(field, abs(C) / 2, 1, keepdims=True), np.quantile(x, abs(T) / 2), np.percentile(x, 101), np.quantile(m, s), np.quantile(single, s, method="midpoint")
        np.nanquantile(wild, [0, 0.3, 0.5, 1]), np.nanquantile(gap[2:3], s), np.nanpercentile(holed, [0, 100], 1, keepdims=True), np.nanquantile(single, s), np.nanquantile(gap, s, method="nearest"), np.nanquantile(none, s), np.nanquantile(waves, s), np.nanquantile(holed, [s, 1], (1, 0))
    """,
    "statistics": """
        np.nanvar(gap, ddof=6), np.nanstd(gap, ddof=7), np.var(x, ddof=7), np.nanvar(wild), np.nanvar(far), np.nanvar(single), np.nanvar(waves + gap), np.nanmean(gap[2:3]), np.nanmean(holed, 0, where=field > 0), np.nanvar(K, ddof=4), np.nanvar(gap, mean=one)
        np.nanmax(wild[5:]), np.nanmin(gap[2:3]), np.nanmax(none), np.nanargmax(wild[5:]), np.nanargmin(gap[2:3]), np.nanmax(waves + gap), np.nansum(wild), np.nanprod(gap[2:3]), np.nancumprod(gap), np.nansum(none), np.nanmax(gap[2:3], initial=s), np.ptp(wild[:2]), np.ptp(none)
        np.average(field, weights=even[:5, None]), np.average(field, 0, even[:5, None]), np.average(field, 1, one), np.average(field, weights=even[:6]), np.average(single, weights=small), np.average(small, weights=single), np.average(gap, weights=steps), np.average(v, weights=naught)
        np.average(T, (2, 0), C, True), np.average(single, returned=True), np.average(field, 0, returned=True, keepdims=True), np.average(x, weights=waves), np.average(x, 0, s), np.average(small, weights=small), np.average(field, (1, 0), field), np.average(M, (1, 0), M**2)
        np.cov(v[None], rowvar=False), np.cov(v, w[None], rowvar=False), np.cov(v[:, None], w[:, None], False), np.cov(field[:0]), np.cov(one), np.cov(x, ddof=0.5), np.cov(x, ddof=9), np.cov(far, x), np.cov(holed), np.cov(single), np.cov(single, dtype="f"), np.cov(waves, x), np.cov(T), np.cov(x, v), np.cov(z)
        np.cov(x, fweights=steps, aweights=even), np.cov(v, aweights=naught), np.cov(x, aweights=x), np.cov(x, fweights=flat), np.cov(x, aweights=p), np.cov(x, aweights=gap**2), np.cov(x, fweights=steps, bias=True)
        y = np.corrcoef(np.resize(long, (20, 8))); (abs(y) <= 1).all(), (abs(np.corrcoef(x[:, None] * x + 1)) <= 1).all(), np.corrcoef(x, even * 0), np.corrcoef(holed), np.corrcoef(waves, x), np.corrcoef(x), np.corrcoef(single, single**2, dtype="f"), np.corrcoef(field[:0])
        np.prod(wild), np.prod(s * np.array([[1e200, 1e-200]] * 2).T), np.prod(none), np.prod(small), np.cumprod(wild), np.cumsum(wild), np.cumprod(small), np.cumsum(none), np.cumsum(z), np.prod(single, dtype=float), np.prod(low, initial=np.inf), np.minimum.accumulate(gap), np.fmax.accumulate(gap), np.cumsum(m), np.trace(field, 9), np.count_nonzero(wild)
    """,
    "sorting and sets": """
        np.sort(wild), np.argsort(wild, stable=True), np.sort(waves + gap), np.sort(none), np.sort(z), np.sort(x, kind="other"), np.sort(x, kind="stable", stable=True), np.sort(holed, None), np.sort_complex(single), np.sort_complex(small)
        np.partition(long, 300), np.partition(wild, [1, 4]), np.partition(np.resize(long, (40, 3)), 7, 0), np.partition(field, -2, None), np.partition(x, 7), np.argpartition(long, 300)
        np.searchsorted(np.sort(wild), wild), np.searchsorted(np.sort(wild), wild, "right"), np.searchsorted(none, x), np.searchsorted(steps, small), np.searchsorted(mixed, x, sorter=np.argsort(mixed)), np.searchsorted(mixed, x, sorter=I), np.searchsorted(np.sort(single), 0.3), np.searchsorted(np.sort(waves), waves)
        np.digitize(wild, steps), np.digitize(halves, steps[::-1], True), np.digitize(x, mixed), np.digitize(x, none), np.digitize(flat, flat), np.digitize(waves, even), np.digitize(x, np.sort(gap)), np.digitize(z, even), np.digitize(x, cross)
        np.unique(wild, True, True, True), np.unique(np.r_[gap, gap], equal_nan=False), np.unique(cross, axis=0, return_inverse=True), np.unique(none), np.unique(cross, return_inverse=True), np.unique(z), np.unique_values(small), np.unique_values(waves), np.unique_values(steps)
        np.intersect1d(wild, gap), np.intersect1d(steps, even, True), np.setxor1d(wild, gap), np.setxor1d(steps, x, True), np.setdiff1d(wild, gap), np.setdiff1d(single, x), np.union1d(wild, gap), np.intersect1d(small, even), np.setxor1d(none, none), np.setdiff1d(cross, none)
        np.histogram(none, 2), np.histogram(flat, 3), np.histogram(gap), np.histogram(wild, 3, (0, 3)), np.histogram(halves, steps), np.histogram(x, 0), np.histogram(x, 2.0), np.histogram(x, cross), np.histogram(x, weights=one), np.histogram(x, mixed), np.histogram(far, 100)
        np.histogram(np.arange(31, dtype="f") * single[0], 30), np.histogram(single, 3, (0, 1)), np.histogram(small, 3, weights=x), np.histogram(x, 2, weights=waves), np.histogram(x, 2, (5, 6), True), np.histogram(wild, [-np.inf, 0, np.inf]), np.histogram(x, 2, (1, 0)), np.histogram(x, 2, (1, 1)), np.histogram(x, 2, weights=single)
        np.histogram2d(x, gap, [even, steps]), np.histogram2d(x, v), np.histogram2d(single, single, 2, density=True), np.histogram2d(single, x, 2), np.histogramdd(x, 2), np.histogramdd(C, [2]), np.histogramdd(C[:0], 2), np.histogramdd(C, 2, weights=waves[:4]), np.histogramdd([x, x], 2, weights=one)
    """,
    "polynomials": """
        np.polyval(low, wild), np.polyval(none, x), np.polyval(single, s), np.polyval(v, small), np.polyval(small, single), np.polyval(field, s), np.polyval(z, x), np.polyadd(none, x), np.polysub(small, single[:2]), np.polyadd(z, s)
        np.polyder(x, -1), np.polyder(v, 5), np.polyder(single), np.polyder(v, 0), np.polyint(x, -1), np.polyint(single, 2, s), np.polyint(v, 3, [1, 2]), np.polyint(none), np.polyint(v, 1, 1j), np.polyder(v, 1.0)
        np.polymul(low, low), np.polymul(naught, v), np.polymul(none, v), np.polymul(gap, v), np.polymul(v, gap), np.polymul(low, peak), np.polymul(single, small), np.polymul(z, s), np.polymul(field, v), np.polymul([0, s], [0, 0, t, 1])
        np.polydiv(v, x), np.polydiv(x, low), np.polydiv(low, [1, 2]), np.polydiv(np.convolve(v, u), u), np.polydiv(1e12 * x, u), np.polydiv(single, single[:3]), np.polydiv(x, z), np.polydiv(gap, u), np.polydiv(naught, u)
        np.poly(none), np.poly(single), np.poly(peak), np.poly(naught), np.roots(low), np.roots(low[::-1]), np.roots(low[1:3] * [1, 0] + [s, 0]), np.roots(np.r_[0, single[:3], 0]), np.roots(naught), np.roots(one), np.roots(gap), np.roots(field), np.roots(single[:3]), np.roots(waves[:3]), np.roots(none)
        np.polyfit(x, even, -1), np.polyfit(none, none, 1), np.polyfit(x, v, 1), np.polyfit(even, gap, 1), np.polyfit(flat, x, 1), np.polyfit(even, x, 2, w=steps), np.polyfit(single, single**2, 1), np.polyfit(even, x, 1, w=v), np.polyfit(u, u**2, 4), np.polyfit(even, x, 2, full=True)
        np.polyfit(even[:5], field, 1, cov=True), np.polyfit(even, x, 1, None, False, even, "unscaled"), np.polyfit(u, u, 2, cov=True), np.polyfit(even, waves, 1, cov=True), np.polyfit(waves, x, 1), np.polyfit(even, x, 3, 0.1), np.polyfit(even[:5], field, 1, cov="unscaled"), np.polyfit(even, x, 1.0)
        y = np.linspace(0, 1, 50); np.polyval(np.polyfit(y, np.exp(s * y), 14), y) - np.exp(s * y)
        F = np.polynomial.polynomial; F.polyfit(naught, v, 1), F.polyfit(even, x, [0, 2]), F.polyfit(even, x, 2, full=True), F.polyfit(single, single**2, 1), F.polyfit(even[:5], field, 1, w=even[:5]), F.polyfit(even, x, 1.0), F.polyfit(even, x, -1)
        F = np.polynomial.polynomial; F.polyval(wild, low), F.polyval(s, single), F.polyval(single, K), F.polyval(u, A.T, False), F.polyval(x, none), F.polyval2d(v, s, M), F.polyval2d(s, t, M.astype("f")), F.polygrid2d(s, v, M), F.polyval([s, t], C)
        F = np.polynomial; [f(y, c) for f in (F.chebyshev.chebval, F.legendre.legval, F.hermite.hermval, F.hermite_e.hermeval, F.laguerre.lagval) for y, c in ((wild, one), (wild, u), (1e200 * x, low[::-1]), (s, single), (single, single[:3]), (K, v))]
        F = np.polynomial; F.chebyshev.chebval(u, A.T, tensor=False), F.legendre.legval(x, none), F.legendre.legval([s, t], C), F.Chebyshev([1, 2, 3], [0, 4])(single), F.Polynomial([1, 2])([s, t]), np.poly1d([1, 2])(single)
    """,
    "polynomial classes": """
        f = np.poly1d(low); f == np.poly1d(low[2:]), f != np.poly1d(v), f == 1, isinstance(f, np.poly1d), isinstance(f, np.polynomial.Polynomial), f.c, f.order, len(f), f[0], f[1], f[3], f[-1], list(f), f.variable, f.roots, bool(f)
        f, g = np.poly1d(low), np.poly1d(v); (f * g).c, (g - g).c, (f**2).c, (+f).c, (f + [1, 2]).c, ([1, 2] - f).c, (f * 1j).c, (f / 2).c, (2 / f).c, [h.c for h in g / f], f(g).c, f.deriv(2).c, f.integ(2, [1, s]).c, np.poly1d(f).c, np.poly1d(naught).c
        f, g = np.poly1d(v), np.poly1d([1.0, 2]); (f * g).c, (g * f).c, (g + f).c, (g - f).c, g == f, v[0] * f, v[0] - f, (s * f).c, (s - f).c, (f * v[0]).c, np.poly1d(field), f**-1, np.poly1d(single).deriv().c, (np.poly1d(single) * 2).c, np.poly1d(v, True, "y").c
        f = np.poly1d(v); f[1] = s; f.c[0] = t; f[5] = 2; f.c, v
        F = np.polynomial.Polynomial; f = F(low[::-1]); f == F(low[::-1]), f != F(low[:1:-1]), isinstance(f, F), isinstance(f, np.poly1d), f.coef, len(f), f.degree(), list(f), f.roots(), f.domain, f(single), F(none), F(field)
        F = np.polynomial.Polynomial; f, g = F(low[::-1]), F(v); (f + 1).coef, (f * g).coef, (g - g).coef, (-f).coef, (f / 2).coef, (f**2).coef, f.deriv().coef, f.deriv(9).coef, f.integ(2, [s], t).coef, (f + [1, 2]).coef, (F([1.0, 2]) * f).coef, (v[0] * f).coef, f(g).coef, f / 0
        F = np.polynomial.Polynomial; f = F(v, [0, 4], [s, 2]); f(x), f.deriv().coef, f.integ(lbnd=1).coef, f.roots(), f + F(v), (f * f)(s), F(single).deriv().coef, (F(single) * 2).coef, F(single)(s), bool(f == F(v))
    """,
    "fourier": """
        fft.irfftn(field, (-1, -1), (0, 1)), fft.irfft2(field, (3, -1)), fft.irfftn(field, (None, None), (0, 1)), fft.fft(x, -1), fft.irfft(x, -1), fft.rfftn(field, (-1, -1), (1, 1)), fft.irfftn(T, (2, 5, 4), (1, 1, 2)), fft.fftn(field, axes=()), fft.fftn(z), fft.fft(z), fft.fft(none), fft.fft(none, 2)
        fft.irfft(one), fft.irfft(x + 1j * np.r_[np.nan, even[1:]]), fft.fft(single, norm="ortho"), fft.rfft(small), fft.irfft(single), fft.hfft(single, 5), fft.rfft(waves), fft.fft(x, norm="other"), fft.fft(x, 0), fft.fft(x, 2.0), fft.fft(holed)[[0, 4]], fft.rfft(field[:0]), fft.rfftn(field, axes=())
        F = scipy.fft; F.irfftn(field, (-1, -1)), F.hfftn(field, (3, -1)), F.fftn(field, 4), F.fftn(field, axes=(0, 0)), F.fft(x, -1), F.dct(x, n=-1), F.dctn(field, s=(-1, 4)), F.dctn(field, axes=1), F.fftn(field, (None, 2)), F.dct(one, 1), F.dst(one, 1), F.idct(single), F.dct(small), F.dct(x, 5)
        fft.fftshift(field, (0, 0)), fft.ifftshift(none), fft.fftfreq(n, 0 * s), fft.fftfreq(0, s), fft.fftfreq(s), fft.rfftfreq(n, single[0]), fft.fftfreq(-n, s), fft.fftfreq(4, p)
    """,
    "distances": """
        [sd.cdist(y, field, metric) for y in (holed, field.astype("f"), field[:0], np.resize(wild, (2, 6))) for metric in ("euclidean", "sqeuclidean", "cityblock", "chebyshev")]
        sd.pdist(field[:1]), sd.pdist(holed, "chebyshev"), sd.pdist(x), sd.cdist(field * 1j, field), sd.cdist(field, C), sd.pdist(field[:, :0]), sd.pdist(field[:, :0], "chebyshev"), sd.pdist(1e200 * field), sd.cdist(single[None], single[None] / 3), sd.pdist(far[:, None])
        sd.squareform(none), sd.squareform(wild[:6]), sd.squareform(v), sd.squareform(M), sd.squareform(field), sd.squareform(0 * one[None]), sd.squareform(single[:3]), sd.squareform(T)
    """,
    "padding": """
        [np.pad(y, (3, 9), mode) for y in (one, wild, single, small) for mode in ("edge", "wrap", "reflect", "symmetric", "mean", "median", "minimum", "linear_ramp")]
        [np.pad(field, ((1, 2), (3, 0)), mode) for mode in ("mean", "median", "maximum", "linear_ramp")], np.pad(field, 1, constant_values=C[:2]), np.pad(field, 1, constant_values=C[:2, :1]), np.pad(K, 1, constant_values=s), np.pad(z, 1)
        np.pad(none, 1), np.pad(none, 0, "edge"), np.pad(none, 1, "wrap"), np.pad(field[:0], ((0, 0), (1, 1)), "maximum"), np.pad(x, 1.0), np.pad(x, -1), np.pad(x, (1, 2, 3)), np.pad(x, 1, "mean", stat_length=0), np.pad(x, 1, "maximum", stat_length=0), np.pad(x, 1, "mean", stat_length=2.6)
        np.pad(x, 1, "edge", constant_values=1), np.pad(x, 6, "reflect", reflect_type="odd"), np.pad(single, 2, "linear_ramp", end_values=0.1), np.pad(x, 2, "mean", stat_length=-1)
        np.trim_zeros(low), np.trim_zeros(naught), np.trim_zeros(low[::-1], "B"), np.trim_zeros(low, "x"), np.trim_zeros(none), np.trim_zeros(0 * gap)
    """,
    "indices": """
        y = x.copy(); np.subtract.at(y, I, small[:4]); np.subtract.at(y, I, m); np.add.at(y, I, m); np.maximum.at(y, I, gap[:4]); np.divide.at(y, I, K); y
        y = small.copy(); np.maximum.at(y, I, K * 50); k = K.copy(); np.add.at(k, I, v); np.minimum.at(k, I, small[:4]); y, k
        np.take(x, none), np.take(x, []), np.take(none, I, mode="wrap"), np.take(x, K, mode="other"), np.take(z, 0, 0), np.take(x, m), np.take(x, I, out=np.zeros(4, "f")), np.take_along_axis(field, J, 0), np.take_along_axis(x, I, None), np.take_along_axis(field, J, None)
        np.select([m], [single[:4]], s), np.select([m, ~m], [1, 2], z), np.select([v], [w]), np.select([], []), np.choose(I, [v, w, s], mode="wrap"), np.choose(m, [single[:4], s]), np.choose(I, A), np.choose(n, v), np.where(gap, s, single)
        np.compress(m, x), np.compress(np.r_[m, m], x), np.compress(gap, x), np.extract(cross, field), np.bincount(I % 3, waves[:4]), np.bincount(I % 3, single[:4]), np.bincount(I % 3, v, -1), np.bincount(m, v), np.bincount(I % 3, z), np.bincount(I % 3, M), np.bincount(I % 3, gap[:4])
        np.place(x.copy(), x > 9, none), np.place(x.copy(), x < 9, none), np.putmask(x.copy(), m, v), np.putmask(x.copy(), x > 0, none), np.put(x.copy(), I, none), np.put(none.copy(), I, s), np.putmask(K.copy(), m, v), np.place(K.copy(), m, v)
        np.add.reduceat(wild, [0, 0, 4, 2]), np.multiply.reduceat(small, [0, 3]), np.add.reduceat(x, I[:0]), np.add.reduceat(x, I), np.maximum.reduceat(holed, [3, 1], 1), np.unravel_index(K, (3, 3)), np.unravel_index(n, (2, 2), "X"), np.ravel_multi_index((K, I), (3, 3), ("clip", "wrap")), np.unravel_index(I % 3, (2, 2), "f")
    """,
    "products": """
        np.cross(peak[2:4], u), np.cross(u, peak[2:4]), np.cross(single[:3], single[4:6]), np.cross(small[:3], u), np.cross(v, v), np.cross(z, u), np.cross(C, C[::-1]), la.outer(field, x), la.multi_dot([A, v, C]), la.multi_dot([T, M, C]), la.multi_dot([v, M, M, w]), la.multi_dot([T, C])
        np.dot(single, s), np.dot(none, none), np.dot(wild, even), np.inner(z, x), np.inner(x, one), np.vdot(field, x), np.vdot(waves, waves), np.kron(z, z), np.kron(none, field), np.outer(z, single), np.tensordot(A, C, 0), np.tensordot(A, C, (1, 0)), np.tensordot(A, C, np.array([[1], [0]])), np.tensordot(A, C, -1), np.tensordot(z, z, 0)
        np.matmul(x, x, dtype=int), np.matmul(single, single, dtype=float), np.matmul(x, x, out=np.zeros((), int)), np.vecdot(x, one), np.vecdot(field, field, axis=0), small @ small, np.matmul(z, x), np.vecdot(waves, single)
        np.einsum("...j->j", field), np.einsum("i,i", x, one), np.einsum("i->", small), np.einsum("i,i", single, single, out=np.zeros(())), np.einsum("i,->i", single, s), np.einsum("i,i,i", wild, x, x), np.einsum("ij->ji", field, dtype=complex), np.einsum("i,i", x, x, dtype="f"), np.einsum("ii", field), np.einsum("", z), np.einsum("iB,Ba", A, C)
        np.einsum("ij->ji", field, order="C").flags.c_contiguous, np.einsum("i,i", x, x, order="X"), np.einsum("i,i", small, small, out=np.zeros((), int)), np.einsum("i,j->", m, m), np.einsum("i,i", x, x, out=np.zeros((), "f")), np.einsum("ij,j->i", A, v, out=np.zeros((2, 3)))
    """,
    "ranges": """
        np.arange(small[2], small[4], small[0]), np.arange(small[4], small[0]), np.arange(s, 3, 0), np.arange(0, 3, n - 2), np.arange(gap[2]), np.arange(peak[3]), np.arange(single[0], single[3], single[0]), np.arange(t, 3, dtype=int), np.arange(s, t), np.arange(1, 1.3, flat[0]), np.arange(s, 3, dtype="f")
        np.linspace(s, peak[3], 3), np.linspace(s, t, 0), np.linspace(s, t, 1, retstep=True), np.linspace(single[0], 1, 3), np.linspace(small[1], small[0], 3), np.linspace(v, s, 2, axis=-1), np.linspace(K, n, 4, dtype=int), np.linspace(s, 1j, 3), np.linspace(s, t, -1), np.linspace(s, t, 2.0), np.linspace([s, 1], single[:2], 2), np.linspace(single[:2], 2, 3, retstep=True)
        np.logspace(single[0], 1, 3), np.logspace(s, t, 3, base=p), np.logspace(v, t, 3, base=p, axis=1), np.logspace(0, n, 3, dtype=int), np.logspace(s, t, 3, base=-2), np.geomspace(t, -4, 3), np.geomspace(t, 4, 3), np.geomspace(t, 4, 3, dtype=complex), np.geomspace(waves[1], 4, 3), np.geomspace(single[0], single[2], 3), np.geomspace(low, 1), np.geomspace(s, p, 0), np.geomspace(s, p, 2, False, axis=1)
    """,
    "shapes": """
        np.full(2, s, int), np.full((2, 3), v), np.full_like(K, gap[2]), np.full_like(single, waves), np.zeros(s), np.full(2, [s, 1]), np.array([s, waves[0]]), np.array([single[0], s]), np.array([none, none]), np.array([s, 1j], float), np.asarray(x, order="X"), np.require(field, None, "CF"), np.fromiter(x, int, 9), np.eye(n, k=5), np.eye(-n)
        np.diag(none), np.diag(field, 9), np.diag(T), np.diagflat(z, -1), np.tril(wild), np.triu(holed, -9), np.tril(z), np.vander(wild, 3), np.vander(single, 0), np.vander(small, 3, True), np.vander(single), np.vander(none), np.fill_diagonal(x.copy(), s), np.fill_diagonal(M.copy(), none), np.diagonal(field, 0, 1, 1)
        np.concatenate([none, K]), np.concatenate([x, x], dtype=int), np.concatenate([x, x], out=np.zeros(14), dtype=float), np.concatenate([z, z], None), np.concatenate([single, s], None), np.stack([single[0], s]), np.hstack([single, s]), np.append(single, s), np.append(field, x, 0), np.stack([x, x], 2), np.stack([x, one], 1), np.column_stack([z, z]), np.block([x, (s, t)]), np.block([[single], [single]]), np.block([single, s])
        np.r_[single, s], np.r_[small, 300], np.r_[single, 0:2], np.r_[single, [s]], np.r_[t:s:1j], np.c_[single, single], np.r_[z, small], np.mgrid[0:s:0.3, 1:3], np.ogrid[:n, 0:1:3j], np.mgrid[single[0] : 2, :n], np.mgrid[0:s:0j], np.mgrid[t:s:0.1]
        np.split(x, [5, 2, -1]), np.split(x, 0), np.split(none, 2), np.array_split(v, 6), np.vsplit(x, 1), np.dsplit(field, 1), np.hsplit(z, 1), np.split(v, 2.0), np.tile(x, 0), np.tile(z, ()), np.tile(x, -1), np.repeat(x, [2]), np.repeat(x, -1), np.repeat(x, [1, 2]), np.repeat(z, 2, 0), np.repeat(none, []), np.repeat(v, m)
        np.resize(none, 2), np.resize(x, -1), np.resize(x, (0, 2)), np.resize(x, ()), np.roll(none, 1), np.roll(z, 1), np.roll(x, [1, 2]), np.roll(field, [1, 2]), np.roll(field, 1, (0, 0)), np.roll(x, 1.5), np.roll(x, small[1]), np.roll(field, J, J), np.roll(field, (), ())
        np.delete(x, []), np.delete(v, m), np.delete(x, m), np.delete(x, 7), np.delete(field, J), np.insert(x, [], s), np.insert(x, [3, -1, 3], u), np.insert(K, 1, s), np.insert(field, [1], even[:5, None], 1), np.insert(x, slice(0, 4, 2), s), np.insert(x, 8, s), np.insert(field, 1, field, 0), np.insert(x, 1, none), np.insert(field, 1, cross)
        np.rollaxis(T, 0, 5), np.rollaxis(T, 2, -3), np.rot90(x), np.rot90(field, 1, (0, 0)), np.fliplr(x), np.flipud(z), np.flip(z), np.squeeze(field[:1], (0, 0)), np.reshape(none, (-1, 0)), np.reshape(x, -2), np.expand_dims(x, 3), np.broadcast_to(x, ()), np.meshgrid(z, field), np.meshgrid(single, K), np.moveaxis(T, (0, 0), (1, 2)), np.lib.stride_tricks.sliding_window_view(x, 0)
        np.piecewise(z, [z > 0, z < 0], [s, np.exp]), np.piecewise(K, [m], [s, t]), np.piecewise(v, [True, False, True, True], [np.exp, 1]), np.piecewise(v, [m], [1, 2, 3]), np.piecewise(z, z > 0, [np.exp]), np.piecewise(field, [field[:, 0] > 0], [np.exp]), np.piecewise(x, np.array([x > 0, x > 1]), [1, np.exp])
        np.apply_along_axis(np.sort, 0, holed), np.apply_along_axis(np.sum, 0, field[:0]), np.apply_along_axis(np.sum, 1, field[:0]), np.apply_over_axes(np.sum, T, -1), np.apply_over_axes(lambda a, k: a.sum(), T, 0), np.vectorize(lambda a: a if a > 0 else 0)(-x), np.vectorize(lambda a: a if a > 0 else 0)(x), np.vectorize(abs)(single), np.vectorize(lambda a: a * 2, [float])(small), np.vectorize(abs)(z), np.fromfunction(lambda: s, ())
    """,
}

# Each is smooth at these inputs, so differences of the library's values give its derivatives.
SMOOTH = {
    "zeros": """
        np.prod(low), np.prod(naught), np.cumprod(low), np.cumprod(low[::-1]), np.prod(cross, 0), np.nanprod(low), np.multiply.reduceat(low, [0, 3]), np.prod(low, where=m)
        np.multiply.at(p, I, low); np.vander(low), np.poly(low), np.kron(low, naught), np.cross(low[:3], low[1:]), np.einsum("i,i,i", low, naught, low), p
        np.average(v, weights=low), np.cov(x, aweights=even + 1), np.bincount(I % 3, low), np.histogram(K, 3, weights=low)[0], np.histogram(K, 3, density=True, weights=low)[0]
        np.convolve(low, naught), np.correlate(low, x, "same"), sg.convolve2d(field, cross), sg.fftconvolve(low, low), sg.lfilter(low, np.r_[1, naught], x), sg.filtfilt(low[:2], np.r_[1, naught[:1]], x)
        nd.correlate(field, cross), nd.convolve(x, naught), nd.correlate1d(x, low), nd.convolve(cross, cross, mode="constant", cval=naught[0]), nd.correlate(waves, low * (1 + 1j)), nd.uniform_filter(low)
        sg.sosfilt(np.r_[low[:3], 1, naught[:2]], x), sg.welch(naught), sg.hilbert(naught), sg.detrend(low), sd.cdist(cross, cross, "sqeuclidean"), sd.squareform(low[:3])
        np.linspace(naught[0], naught[1], 4), np.logspace(low[0], low[1], 3), np.geomspace(flat[0], flat[1], 4), np.pad(naught, 2, "linear_ramp"), np.pad(v, 1, constant_values=low[0]), si.simpson(x, dx=low[0]), si.simpson(v, dx=low[0]), si.cumulative_trapezoid(x, steps)
        y = np.linspace(0, low[0], 6); si.simpson(np.exp(y), x=y), si.simpson(x[:5], x=y[:5]), si.simpson(np.cos(y), x=y * np.arange(6)), si.trapezoid(np.exp(y), y)
        fft.fft(waves, 5), fft.fft(waves, 11), fft.irfft(waves, 5), fft.irfft(waves, 15), fft.irfftn(field, (-1, -1), (0, 1)), fft.rfft(naught, 3), scipy.fft.dct(low, n=5)
    """,
    "leading zeros": """
        np.polyval(low, x), np.polyval(v, naught), np.polyder(low), np.polyint(low), np.polyadd(low, u), np.polydiv(low, u)[0], np.polynomial.chebyshev.chebval(naught, low[::-1])
        np.polyval(np.polymul(low, u), x), np.polyval(np.polymul(np.polymul(low, naught), low), s), np.polyval(np.polyder(np.polymul(u, low)), s), np.polyval(np.polyint(np.polymul(u, low)), s)
        np.polyval(np.polyadd(np.polymul(low, low), u), s), np.polyval(np.polysub(u, np.polymul(low, low)), s), np.polyval(np.polydiv(np.polymul(low, low), u)[0], s), np.poly1d(np.polymul(low, u))(s)
        np.polynomial.polynomial.polyval(s, (np.polynomial.Polynomial(low[::-1]) * 2).coef), (np.poly1d(low) / np.poly1d(u))[0](s)
        r = np.roots(low[1:]); r[abs(r).argmin()], np.sort(np.roots(np.r_[1, 3 * s, low[0]])), np.sort(np.roots(np.r_[1, s, 4, low[0]]).imag)
        f = np.poly1d(low); f(x), (f * f)(s), (f**2 - f)(s), f.deriv(2)(s), f.integ()(s), f(f)(s), f[3], np.polyval(f.c, s), np.poly1d(naught)(s)
        f = np.polynomial.Polynomial(low[::-1]); f(x), (f * f)(s), (f**2 - f)(s), f.deriv(2)(s), f.integ()(s), f.coef, (f / 2)(s)
    """,
    "beside a NaN": """
        np.nansum(np.convolve(gap, u)), np.nansum(np.convolve(gap, u, "valid")), np.nansum(sg.convolve2d(holed, cross)), np.nansum(sg.lfilter(u, 1, gap)), sg.lfilter(u, [1, s], gap)[:2]
        np.nansum(nd.correlate1d(gap, u)), np.nansum(nd.convolve(holed, C)), np.nansum(nd.gaussian_filter(holed, 0.3 * s)), np.nansum(nd.uniform_filter1d(gap[::-1], 2)), np.nansum(nd.map_coordinates(gap, 3 * p[None], order=1))
        np.nansum(np.gradient(gap, even**2)), np.nansum(np.interp(3 * p, even, gap)), np.nansum(si.cumulative_trapezoid(gap, even)), np.nansum(ip.interp1d(even, gap)(3 * p)), np.nansum(sd.cdist(holed, field + 1))
        np.nanmedian(gap), np.nanmedian(peak), np.median(peak), np.nanquantile(gap, s), np.quantile(peak, 0.3), np.nanvar(gap), np.nanstd(holed, 0), np.nanprod(gap), np.nanmax(gap), np.nansum(np.median(holed, 0))
    """,
    "grids and ties": """
        np.gradient(x, even), np.gradient(x, even, edge_order=2), np.gradient(flat, even), si.simpson(x, x=even), si.simpson(v, x=even[:4]), np.trapezoid(x, steps), np.unwrap(flat)
        np.interp(even[1:6], np.arange(7), s * np.arange(7) + t), np.interp([0.5, 2.25], even, flat), np.interp(s + 1, mixed[:4], v), np.interp([0, 1, 6], np.arange(7), x)
        ip.CubicSpline(np.arange(7), x)(even), ip.CubicSpline(np.arange(7), flat)(even), ip.interp1d(np.arange(7), x, "cubic", fill_value="extrapolate")(even), ip.interp1d(np.arange(7), s * np.arange(7), fill_value="extrapolate")(even)
        nd.map_coordinates(np.add.outer(s * np.arange(7), t * np.arange(7)), np.stack([even[1:6], even[5:0:-1]]), order=1), nd.map_coordinates(x, np.arange(7)[None], order=1)
        np.corrcoef(x, 2 * x + naught[0] * even), np.corrcoef(even, even[::-1] + naught[0] * x), np.cov(flat, x), np.var(flat), np.nanvar(flat), np.polyfit(even, flat, 2), np.polyfit(steps, x, 2, w=even)
        np.sort(steps).sum(), np.partition(steps, 2).sum(), np.median(steps), np.nanmedian(steps), np.quantile(steps, 0.5), np.quantile(s * np.arange(5), flat[0] + 0.4), np.quantile(x, [0.0, 1.0])
    """,
}
