import pytest

from tests.reports.office import Office


@pytest.fixture
def make_office(make_host, model, relay):
    return lambda **options: Office(make_host, model, relay, **options)


@pytest.fixture
def office(make_office):
    return make_office()
