import gc
import os

import pytest

os.environ["PYAD_RAISE_BUGS"] = "1"


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail if an extra is not installed")


def pytest_collection_finish():
    gc.freeze()  # or every full collection would walk all that PyTorch and JAX have imported


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("--no-skips") and reporter:
        # These need no extra, and skip only for what the hardware or the version of Python lacks.
        for report in reporter.stats.get("skipped", []):
            if not report.nodeid.startswith(("tests/core/", "tests/record/syntax/test_new_python")):
                reporter.write_line(f"\n{report.nodeid}: {report.longrepr[2]}", red=True)
                session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session", autouse=True)
def private_code_cache(tmp_path_factory):
    """Keep compiled code out of the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYAD_CACHE_DIR", str(tmp_path_factory.mktemp("code")))
        yield
