import pytest

from tests.support.proxy import ApiProxy


@pytest.fixture
def proxy(lab, tmp_path):
    with ApiProxy(lab, tmp_path) as proxy:
        yield proxy
