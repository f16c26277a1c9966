"""Partial indexes, and the few hints that queries on large tables need."""

from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Index, Select, SelectBase, any_, func, select, text
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.orm import InstrumentedAttribute
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import ReturnTypeFromArgs

from protege.db.transactions import session

T = TypeVar("T")


def partial_index(name: str | None, *columns: str, where: str, unique: bool = False) -> Index:
    """Return an index of only the rows that meet the SQL condition."""
    only = text(where)
    return Index(name, *columns, unique=unique, sqlite_where=only, postgresql_where=only)


def where_set(column: str, *columns: str) -> Index:
    """Return an index of only the rows whose first column is not NULL."""
    return partial_index(None, column, *columns, where=f"{column} IS NOT NULL")


def where_true(column: str, *columns: str) -> Index:
    """Return an index of only the rows whose first column is true."""
    # A database uses a partial index only if queries write the condition in the same way.
    sqlite, postgresql = text(f"{column} = 1"), text(column)
    return Index(None, column, *columns, sqlite_where=sqlite, postgresql_where=postgresql)


class Unindexed(ReturnTypeFromArgs[T]):
    """A column whose index SQLite must not use, because the query has a better one.

    SQLite has no statistics, so for `persona_id = 1 AND state = 'queued'` it may read all of a
    persona's runs and not the few queued ones. That took 50 ms instead of 2 at 250,000 messages.
    Use this only where EXPLAIN QUERY PLAN shows the wrong index.
    """

    inherit_cache = True


@compiles(Unindexed)
def _compile(element: Unindexed[Any], compiler: SQLCompiler, **options: Any) -> str:
    column = compiler.process(element.clauses, **options)
    return f"+{column}" if compiler.dialect.name == "sqlite" else column


def in_few(key: InstrumentedAttribute[Any], ids: SelectBase) -> ColumnElement[bool]:
    """Return `key IN (ids)`, for a subquery that finds few rows and so should run first.

    Given ORDER BY and LIMIT, PostgreSQL may instead scan the outer table in order, which is ten
    times slower when nothing matches. Collecting the ids into an array prevents that.
    """
    if session().connection().dialect.name == "sqlite":
        return key.in_(ids)
    return key == any_(func.array(ids.scalar_subquery()))


def expect_few_rows() -> None:
    """Turn off PostgreSQL's JIT and parallel workers for the rest of this transaction.

    It starts them when it expects many rows, as it does for failed mail that is not dismissed.
    For a query that takes 2 ms, a worker then adds 20 ms, and compiling adds 170 ms.
    """
    connection = session().connection()
    if connection.dialect.name == "postgresql":
        off = {"jit": "off", "max_parallel_workers_per_gather": "0"}
        connection.execute(select(*(func.set_config(*one, True) for one in off.items())))


def size_of(query: Select[Any]) -> ColumnElement[int]:
    """Return a subquery that counts the query's rows. Give the query a LIMIT to cap the work."""
    return select(func.count()).select_from(query.subquery()).scalar_subquery()
