import pytest

from tests.service.stage import Stage


@pytest.fixture
def stage():
    return Stage()
