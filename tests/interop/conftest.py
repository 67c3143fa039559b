import pytest

from home import Home


@pytest.fixture
def home(tmp_path):
    home = Home(tmp_path)
    yield home
    home.attempt("serve", "--stop")
