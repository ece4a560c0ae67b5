import pytest


@pytest.fixture(scope="session", autouse=True)
def private_code_cache(tmp_path_factory):
    """Keep compiled code out of the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYAD_CACHE_DIR", str(tmp_path_factory.mktemp("code")))
        yield
