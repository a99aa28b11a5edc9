import pytest

from tests.runtime.backends.configurations import CONFIGURATIONS, REFERENCE


@pytest.fixture(params=[REFERENCE, *CONFIGURATIONS], ids=lambda item: item.name)
def configuration(request):
    return request.param
