"""The disk cache of compiled code is disposable: no fault in it costs more than a compile."""

import os

import numpy as np
import pytest

import pyad
from pyad import code_cache, jit


@pytest.fixture
def compiles(monkeypatch, tmp_path):
    """Prepares a small function, checks its result, and says whether LLVM had to run."""
    monkeypatch.setenv("PYAD_CACHE_DIR", str(tmp_path / "code"))
    runs, optimised = [], jit._optimised
    monkeypatch.setattr(jit, "_optimised", lambda *parts: runs.append(1) or optimised(*parts))

    def compiles():
        runs.clear()
        x = np.linspace(0, 1, 50)
        prep = pyad.prepare_pullback(lambda x: np.sin(x), x, outputs="return")
        np.testing.assert_allclose(prep.pullback(x, seed=np.ones(50)), np.cos(x), rtol=1e-14)
        return bool(runs)

    return compiles


def test_second_preparation_loads_the_code(compiles):
    assert [compiles(), compiles()] == [True, False]


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-1], lambda b: b[:99] + b"?!" + b[101:]]
)
def test_damaged_entry_is_rebuilt(compiles, damage):
    compiles()
    (entry,) = code_cache.folder().iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [compiles(), compiles()] == [True, False]


def test_folder_that_cannot_be_made_only_costs_compiles(compiles):
    code_cache.folder().write_text("a file is in the way")
    assert [compiles(), compiles()] == [True, True]


def test_entry_under_another_name_is_not_trusted(compiles):
    one, other = code_cache.key_for("one"), code_cache.key_for("other")
    code_cache.store(one, b"code")
    (entry,) = code_cache.folder().iterdir()
    assert code_cache.load(one) == b"code"
    entry.rename(entry.with_stem(other))
    assert code_cache.load(other) is None


def test_trimming_keeps_the_recently_used_and_whatever_is_not_ours(compiles):
    keys = [code_cache.key_for(str(k)) for k in range(5)]
    for age, key in enumerate(keys):
        code_cache.store(key, bytes(968))
        os.utime(next(code_cache.folder().glob(key + "*")), (0, 1000 - age))
    notes = code_cache.folder() / "notes.txt"
    notes.write_bytes(bytes(9000))
    code_cache.load(keys[4])
    code_cache.trim(code_cache.folder(), 3000)
    assert [code_cache.load(key) is not None for key in keys] == [True, True, False, False, True]
    assert notes.exists()
