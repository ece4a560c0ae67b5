"""The kind of call that each callable gets, and the order of precedence among the rules."""

import decimal
import logging
import operator
import pathlib
import time

import numpy as np
import pytest
import scipy.sparse
import scipy.stats

import pyad
from pyad.record.python import calls
from pyad.support.trace_rules import CallKind, classify


@pytest.mark.parametrize(
    ("function", "options", "kind"),
    [
        (np.lexsort, {}, CallKind.ARRAY_FUNCTION),
        (np.add.reduce, {}, CallKind.ARRAY_FUNCTION),
        (np.save, {}, CallKind.OBSERVER),
        (scipy.sparse.save_npz, {}, CallKind.UNKNOWN),
        (scipy.stats.rankdata, {}, CallKind.REAL_VALUES),
        (scipy.stats.bootstrap, {}, CallKind.UNKNOWN),
        (sorted, {}, CallKind.STRUCTURAL),
        (open, {}, CallKind.UNKNOWN),
        (time.perf_counter, {}, CallKind.DRAW),
        (pathlib.Path().with_name, {}, CallKind.STRUCTURAL),
        (pathlib.Path().read_text, {}, CallKind.UNKNOWN),
        (decimal.Context().add, {"has_state": True}, CallKind.UNKNOWN),
        (operator.itemgetter(0), {"has_state": True}, CallKind.STRUCTURAL),
        (logging.basicConfig, {"is_dropped": True}, CallKind.OBSERVER),
        (logging.basicConfig, {}, CallKind.UNKNOWN),
        (pyad.prepare_gradient, {}, CallKind.PUBLIC),
        (pyad.Constant, {}, CallKind.INTERNAL),
        (pyad.UnsupportedError, {}, CallKind.INTERNAL),
    ],
)
def test_kind_of_call(function, options, kind):
    assert classify(function, **options) is kind


def test_every_kind_has_a_handler():
    assert set(calls._HANDLER_OF) == set(CallKind)
