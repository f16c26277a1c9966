"""Add gaps, the terms by which they are grouped, and proposed articles."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0030"
down_revision = "0029"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TIME = sa.DateTime(timezone=True)
GAPS, TERMS, PROPOSALS = "protege_gaps", "protege_gap_terms", "protege_proposals"


def upgrade() -> None:
    _create_gaps()
    op.create_table(
        TERMS,
        sa.Column("term", sa.BigInteger(), nullable=False),
        sa.Column("gap_id", ID, nullable=False),
        sa.Column("weight", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("term", "gap_id", name=f"pk_{TERMS}"),
        _key(TERMS, "gap_id", GAPS),
    )
    _index(TERMS, "gap_id")
    _create_proposals()


def _create_gaps() -> None:
    op.create_table(
        GAPS,
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("message_id", ID, nullable=False),
        sa.Column("thread_id", ID, nullable=False),
        sa.Column("run_id", ID, nullable=False),
        sa.Column("approval_id", ID, nullable=True),
        sa.Column("reason", sa.String(24), nullable=False),
        sa.Column("group_id", ID, nullable=True),
        sa.Column("is_open", sa.Boolean(), nullable=False),
        sa.Column("has_news", sa.Boolean(), nullable=False),
        sa.Column("answers", sa.Integer(), nullable=False),
        sa.Column("answers_used", sa.Integer(), nullable=False),
        sa.Column("question", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=f"pk_{GAPS}"),
        sa.UniqueConstraint("message_id", name=f"uq_{GAPS}_message_id"),
        _key(GAPS, "message_id", "protege_messages"),
        _key(GAPS, "thread_id", "protege_threads"),
        _key(GAPS, "run_id", "protege_runs"),
        _key(GAPS, "approval_id", "protege_approvals"),
        sqlite_autoincrement=True,
    )
    _index(GAPS, "thread_id")
    _index(GAPS, "run_id")
    _index(GAPS, "group_id", "id")
    _index(GAPS, "approval_id", **_where("approval_id IS NOT NULL"))
    _index(GAPS, "is_open", "group_id", "thread_id", **_where_true("is_open"))
    _index(GAPS, "has_news", "id", **_where_true("has_news"))


def _create_proposals() -> None:
    op.create_table(
        PROPOSALS,
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("gap_id", ID, nullable=False),
        sa.Column("thread_id", ID, nullable=False),
        sa.Column("group_id", ID, nullable=False),
        sa.Column("article_id", ID, nullable=True),
        sa.Column("state", sa.String(24), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("internal", sa.Boolean(), nullable=False),
        sa.Column("decided_by", sa.Text(), nullable=True),
        sa.Column("usage", sa.JSON(), nullable=True),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("replaces", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("due_at", TIME, nullable=True),
        sa.Column("lease", sa.Text(), nullable=True),
        sa.Column("failing_since", TIME, nullable=True),
        sa.PrimaryKeyConstraint("id", name=f"pk_{PROPOSALS}"),
        _key(PROPOSALS, "gap_id", GAPS),
        _key(PROPOSALS, "thread_id", "protege_threads"),
        _key(PROPOSALS, "article_id", "protege_articles"),
        sqlite_autoincrement=True,
    )
    _index(PROPOSALS, "gap_id")
    _index(PROPOSALS, "thread_id")
    _index(PROPOSALS, "group_id", "id")
    _index(PROPOSALS, "state", "id")
    _index(PROPOSALS, "article_id", **_where("article_id IS NOT NULL"))
    unfinished = f"ix_{PROPOSALS}_unfinished_due_at"
    op.create_index(unfinished, PROPOSALS, ["due_at"], **_where("due_at IS NOT NULL"))


def _key(table: str, column: str, parent: str) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint([column], [f"{parent}.id"], name=f"fk_{table}_{column}")


def _index(table: str, *columns: str, **options: Any) -> None:
    op.create_index(f"ix_{table}_{'_'.join(columns)}", table, list(columns), **options)


def _where(condition: str) -> dict[str, Any]:
    return {"sqlite_where": sa.text(condition), "postgresql_where": sa.text(condition)}


def _where_true(column: str) -> dict[str, Any]:
    return {"sqlite_where": sa.text(f"{column} = 1"), "postgresql_where": sa.text(column)}
