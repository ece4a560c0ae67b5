"""The IR's phases, the pass runner, and `pyad.debug`."""

import re
import threading

import numpy as np
import pytest

import pyad
from pyad import _core as core
from pyad import debug

N = 1 << 18
AXIS = core.axis(0)


def built(body):
    """The function of a vector `x` whose results `y` and `z` are written by `body`."""
    builder = core.Builder("f")
    x = builder.input("x", "float64", (N,))
    body(builder, x, *(builder.result(name, "float64", (N,)) for name in "yz"))
    return builder.finish()


def at(buffer):
    return core.load(buffer, [AXIS])


def two_maps(builder, x, y, z):
    builder.assign([N], at(y), core.apply("sin", at(x)))
    builder.assign([N], at(z), core.apply("cos", at(x)))


def copy_of_dead_array(builder, x, y, z):
    t = core.local("t", "float64", (N,))
    builder.assign([N], at(t), core.apply("sin", at(x)))
    builder.assign([N], at(y), at(t))


def shift_in_place(builder, x, y, z):
    builder.assign([N], at(y), at(x))
    builder.assign([N - 1], core.load(y, [core.affine(1, [(1, AXIS)])]), at(y))


def ordered_sum(builder, x, y, z):
    builder.assign([N], core.load(y, [core.affine(0)]), at(x), "add", run=N)


def stopped(builder, x, y, z):
    builder.assign([N], at(y), core.apply("stop_gradient", at(x)))


def steered(builder, x, y, z):
    builder.assign([N], at(y), core.apply("with_derivative", core.apply("sin", at(x)), at(x)))


def call_with_body(builder, x, y, z):
    builder.call("g", built(two_maps), [x], [y, z])


@pytest.mark.parametrize(
    ("body", "too_early", "fault", "remedy"),
    [
        (shift_in_place, "share_indices", "a hazard", "remove_hazards"),
        (shift_in_place, "fuse", "a hazard", "remove_hazards"),
        (ordered_sum, "share_indices", "a sum's order", "order_sums"),
        (stopped, "align_domains", "a derivative's marker", "lower_operations"),
        (steered, "align_domains", "a derivative's marker", "lower_operations"),
        (call_with_body, "align_domains", "a call with a body", "lower_operations"),
    ],
)
def test_a_phase_rejects_what_an_earlier_pass_removes(body, too_early, fault, remedy):
    function = built(body)
    with pytest.raises(core.InternalError, match=f"before {too_early} left {fault}"):
        function.after(too_early)
    assert function.after(remedy).after(too_early).phase != "recorded"


@pytest.mark.parametrize("too_late", ["share_ties", "share_indices", "align_domains"])
@pytest.mark.parametrize(
    ("body", "name", "fault"),
    [
        (two_maps, "fuse", "a kernel"),
        (copy_of_dead_array, "convert_moves", "a move"),
        (two_maps, "parallelise", "parts"),
    ],
)
def test_only_the_last_phase_allows_a_schedule(body, name, fault, too_late):
    scheduled = built(body).after(name, threads=2)
    with pytest.raises(core.InternalError, match=f"{fault} before scheduling"):
        scheduled.after(too_late)


@pytest.mark.parametrize("transform", [core.Function.tangent, core.Function.adjoint])
def test_transforms_reject_kernels_and_give_ordinary_ir(transform):
    function = built(two_maps)
    assert transform(function, [0], [0, 1]).phase == "recorded"
    with pytest.raises(core.InternalError, match="scheduled function"):
        transform(function.after("fuse"), [0], [0, 1])


def test_one_pass_runs_alone():
    function = built(copy_of_dead_array)
    moved = function.after("convert_moves")
    assert "%y = move %t" in str(moved) and "move" not in str(function)
    assert "move" not in str(moved.after("coalesce_moves"))
    with pytest.raises(ValueError, match="no pass named fusion"):
        function.after("fusion")


def test_sharing_ties_does_not_keep_a_sum_from_being_raised():
    def f(x):
        sums = np.zeros(2)
        total = 0.0
        for i in range(100):
            total += x[i] * x[i]
        sums[0] = total
        return sums.max()

    prep = pyad.prepare_gradient(f, np.ones(100))
    assert "for " in str(debug.recorded(prep))
    assert "for " not in str(debug.differentiated(prep))


def test_passes_are_timed_in_order_and_shown_when_they_change_the_ir(capsys):
    function = built(two_maps)
    with debug.passes(time=True):
        core.Program(function.adjoint([0], [0]), vector_bytes=32)
    names = re.findall(r"^; +\d+\.\d+ ms  (\w+)$", capsys.readouterr().out, re.MULTILINE)
    assert names.index("raise_loops") < names.index("adjoint") < names.index("fuse")

    with debug.passes(show=True):
        program = core.Program(function, vector_bytes=32)
    shown = capsys.readouterr().out
    assert shown.endswith(f"; after coalesce_moves\n{program.function}\n")
    assert "; after fuse" in shown and "remove_hazards" not in shown


def test_a_report_covers_its_own_block_and_thread_even_after_an_error(capsys):
    function = built(two_maps)
    with pytest.raises(ZeroDivisionError), debug.passes(time=True):
        with debug.passes():
            function.after("share_ties")
        thread = threading.Thread(target=function.after, args=["order_sums"])
        thread.start()
        thread.join()
        function.after("fuse")
        raise ZeroDivisionError
    assert re.findall(r"ms  (\w+)", capsys.readouterr().out) == ["fuse"]


def grow(y, x):
    y[:] = 1
    for _ in range(100):
        y *= x


def test_a_prep_shows_each_stage():
    prep = pyad.prepare_pullback(grow, np.empty(1000), np.ones(1000), backend="compiled")
    stages = [show(prep) for show in (debug.recorded, debug.differentiated, debug.optimised)]
    assert [function.phase for function in stages] == ["recorded", "recorded", "scheduled"]
    assert ["reversed" in str(function) for function in stages] == [False, True, True]
    (entry, *_) = re.findall(r"^define i64 @(\w+)", debug.llvm_ir(prep), re.MULTILINE)
    assert f"{entry}:" in debug.assembly(prep)


def test_an_interpreted_prep_has_no_machine_code():
    prep = pyad.prepare_pullback(grow, np.empty(3), np.ones(3), backend="interpreted")
    with pytest.raises(ValueError, match="interpreted"):
        debug.assembly(prep)


def test_statements_that_the_recorder_evaluates_pass_verification(capsys):
    def f(x):
        return np.sum(x) * np.ones(int(x.sum())).sum()

    with debug.passes(verify=True, time=True):
        gradient = pyad.gradient(f, np.array([1.0, 2.0]))
    assert gradient.tolist() == [3.0, 3.0] and "order_all_sums" in capsys.readouterr().out
