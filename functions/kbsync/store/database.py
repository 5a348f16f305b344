"""Opens connections, to a database that has been brought up to date."""

from collections.abc import Iterator
from contextlib import contextmanager

import psycopg

from kbsync.store.migrate import migrate
from kbsync.store.session import Connection, Session, connection_options, plain_errors


class Database:
    def __init__(self, url: str) -> None:
        self.options = connection_options(url)
        self._migrated = False

    @contextmanager
    def session(self) -> Iterator[Session]:
        with plain_errors(), psycopg.connect(**self.options) as connection:
            yield self.prepare(connection)

    def prepare(self, connection: Connection) -> Session:
        session = Session(connection)
        if not self._migrated:
            migrate(session)
            self._migrated = True
        session.learn_vectors()
        return session


class Pool:
    """Sessions that are kept open between searches."""

    def __init__(self, database: Database, size: int) -> None:
        from psycopg_pool import ConnectionPool

        # The pool would retry a bad address in silence, so the first attempt is made here.
        with database.session():
            pass
        self._pool: ConnectionPool[Connection] = ConnectionPool(
            kwargs=database.options,
            min_size=1,
            max_size=size,
            open=True,
            configure=lambda connection: Session(connection).learn_vectors(),
            check=ConnectionPool.check_connection,
        )

    @contextmanager
    def session(self) -> Iterator[Session]:
        with plain_errors(), self._pool.connection() as connection:
            yield Session(connection)

    def close(self) -> None:
        self._pool.close()
