import contextlib

import pytest

from tests.hub.hubs import Hub
from tools.postgresql import PostgreSQL


@pytest.fixture(scope="session")
def postgresql():
    with PostgreSQL("fsync=off") as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request):
    """None for SQLite."""
    return request.getfixturevalue("postgresql").new_database() if request.param == "postgresql" else None


@pytest.fixture
def hubs():
    """Starts hubs that are stopped, and checked for tracebacks, after the test."""
    with contextlib.ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(Hub(*arguments, **options))
