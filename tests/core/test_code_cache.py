"""The disk cache of compiled code is disposable: no fault in it costs more than a compile."""

import os
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import pyad
from pyad import code_cache, jit


@pytest.fixture
def compiles(monkeypatch, tmp_path):
    """Prepares a small function, checks its result, and says whether LLVM had to run."""
    monkeypatch.setenv("PYAD_CACHE_DIR", str(tmp_path / "code"))
    runs, prepared = [], jit._prepared
    monkeypatch.setattr(jit, "_prepared", lambda *parts: runs.append(1) or prepared(*parts))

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


posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs owners and modes")


@posix_only
@pytest.mark.parametrize("mode", [0o777, 0o1777, 0o770])
@pytest.mark.parametrize("part", ["folder", "entry"])
def test_code_that_others_can_write_is_not_run(compiles, monkeypatch, part, mode):
    monkeypatch.setattr(code_cache, "_is_private_group", lambda gid: False)
    compiles()
    (entry,) = code_cache.folder().iterdir()
    (entry if part == "entry" else entry.parent).chmod(mode)
    with pytest.warns(UserWarning, match="Another user") as caught:
        assert [compiles(), compiles()] == [True, part == "folder"]
    assert len(caught) == 1


@posix_only
def test_folder_of_another_user_is_neither_read_nor_written(compiles, monkeypatch):
    compiles()
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    with pytest.warns(UserWarning, match="Another user"):
        assert compiles()
    code_cache.store(code_cache.key_for("other"), b"code")
    assert len(list(code_cache.folder().iterdir())) == 1


@posix_only
def test_own_cache_from_an_ordinary_umask_is_used(compiles):
    compiles()
    (entry,) = code_cache.folder().iterdir()
    entry.chmod(0o644)
    entry.parent.chmod(0o755)
    assert not compiles()


@posix_only
@pytest.mark.parametrize(
    ("name", "members", "is_private"),
    [("ann", [], True), ("ann", ["bob"], False), ("staff", [], False)],
)
def test_a_group_may_write_only_if_it_is_the_users_alone(monkeypatch, name, members, is_private):
    monkeypatch.setattr("pwd.getpwuid", lambda _: SimpleNamespace(pw_name="ann", pw_gid=500))
    monkeypatch.setattr("grp.getgrgid", lambda _: SimpleNamespace(gr_name=name, gr_mem=members))
    assert code_cache._is_private_group(500) == is_private


@pytest.mark.skipif(sys.platform != "linux", reason="follows the XDG conventions")
@pytest.mark.parametrize(
    ("settings", "wanted"),
    [
        ({}, None),
        ({"PYAD_CACHE_DIR": "~/code"}, None),
        ({"HOME": "relative"}, None),
        ({"HOME": "{}", "XDG_CACHE_HOME": "cache"}, ".cache/pyad"),
        ({"HOME": "{}", "PYAD_CACHE_DIR": "~/code"}, "code"),
    ],
)
def test_cache_is_private_and_never_in_the_current_folder(settings, wanted, monkeypatch, tmp_path):
    home, current = tmp_path / "home", tmp_path / "current"
    for name in "HOME", "XDG_CACHE_HOME", "PYAD_CACHE_DIR":
        monkeypatch.delenv(name, raising=False)
    for name, value in settings.items():
        monkeypatch.setenv(name, value.format(home))
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    current.mkdir()
    monkeypatch.chdir(current)
    code_cache.store(key := code_cache.key_for("text"), b"code")
    assert not list(current.iterdir())
    assert code_cache.load(key) == (wanted and b"code")
    assert code_cache.folder() == (wanted and home / wanted)
    assert not any(path.stat().st_mode & 0o077 for path in home.rglob("*"))
