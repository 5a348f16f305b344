import psycopg
import pytest

from kbsync.store.server import LocalServer
from tests.world import World


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A real Postgres, started as kbsync starts its own."""
    with LocalServer(tmp_path_factory.mktemp("server")).in_use() as url:
        with psycopg.connect(url, autocommit=True) as admin:
            admin.execute("alter system set fsync = off")
            admin.execute("select pg_reload_conf()")
        yield url


@pytest.fixture
def world(server, tmp_path):
    with World(server, tmp_path) as made:
        yield made


@pytest.fixture
def paid(server, tmp_path):
    with World(server, tmp_path, "outcrawl") as made:
        yield made


@pytest.fixture(params=["http", "outcrawl"])
def each_fetcher(request, server, tmp_path):
    with World(server, tmp_path, request.param) as made:
        yield made
