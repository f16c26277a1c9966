"""Reports have their own tables, and the rows that they read say when they have changed.

Every existing thread starts as unreported, so workers fill in the history.
"""

import sqlalchemy as sa
from alembic import op

revision = "0025"
down_revision = "0024"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TIME = sa.DateTime(timezone=True)
COUNTS = (
    *("threads", "resolved", "resolved_alone", "resolved_with_person", "unresolved"),
    *("handed_off", "reopened", "drafts_unedited", "drafts_edited", "drafts_rejected", "charged"),
)


def upgrade() -> None:
    for name in ("threads", "messages", "runs", "approvals", "deliveries"):
        table = f"protege_{name}"
        op.add_column(table, _flag("is_unreported", default=name == "threads"))
        _index_unreported(table)
    op.add_column("protege_threads", _flag("was_taken"))
    op.add_column("protege_threads", sa.Column("last_taken_by", sa.Text(), nullable=True))
    op.add_column("protege_messages", _flag("has_reopened"))
    op.add_column("protege_runs", sa.Column("usage", sa.JSON(), nullable=True))
    op.create_table(
        "protege_report_operators",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("email", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_protege_report_operators"),
        sqlite_autoincrement=True,
    )
    summaries = "protege_report_summaries"
    op.create_table(
        summaries,
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("persona_id", ID, nullable=False),
        sa.Column("operator_id", ID, nullable=False),
        sa.Column("tags", sa.Text(), nullable=False),
        *(sa.Column(name, sa.Integer(), nullable=False) for name in COUNTS),
        sa.Column("category", sa.String(24), nullable=True),
        sa.Column("first_reply", sa.Integer(), nullable=True),
        sa.Column("resolution", sa.Integer(), nullable=True),
        sa.Column("unpriced_by", sa.Text(), nullable=True),
        sa.Column("usage", sa.JSON(), nullable=False),
        sa.Column("is_unreported", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=f"pk_{summaries}"),
        sqlite_autoincrement=True,
    )
    listed_by = ["created_at", "id", "persona_id", "operator_id", "tags", "category", *COUNTS]
    op.create_index(f"ix_{summaries}_listed", summaries, [*listed_by, "first_reply", "resolution"])
    _index_unreported(summaries)
    is_unpriced = sa.text("unpriced_by IS NOT NULL")
    op.create_index(
        f"ix_{summaries}_unpriced_by",
        summaries,
        ["unpriced_by"],
        sqlite_where=is_unpriced,
        postgresql_where=is_unpriced,
    )
    filters = ("persona_id", "operator_id", "tag_id")
    op.create_table(
        "protege_report_totals",
        sa.Column("is_month", sa.Boolean(), nullable=False),
        sa.Column("start", sa.Date(), nullable=False),
        *(sa.Column(name, ID, nullable=False) for name in filters),
        sa.Column("counts", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("is_month", "start", *filters, name="pk_protege_report_totals"),
    )


def _flag(name: str, *, default: bool = False) -> sa.Column[bool]:
    value = sa.true() if default else sa.false()
    return sa.Column(name, sa.Boolean(), nullable=False, server_default=value)


def _index_unreported(table: str) -> None:
    op.create_index(
        f"ix_{table}_is_unreported_id",
        table,
        ["is_unreported", "id"],
        sqlite_where=sa.text("is_unreported = 1"),
        postgresql_where=sa.text("is_unreported"),
    )
