"""The views of the thread list have indexes, senders can be blocked, and actions can be undone."""

import sqlalchemy as sa
from alembic import op

revision = "0021"
down_revision = "0020"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TIME = sa.DateTime(timezone=True)

# For each index of threads: the columns before `updated_at`, and the rows that it holds.
INDEXES = {
    "open": ([], "closed_at IS NULL"),
    "closed": ([], "closed_at IS NOT NULL"),
    "spam": ([], "spam_at IS NOT NULL"),
    "assigned": (["taken_by"], "taken_by IS NOT NULL"),
    "prioritized": (["priority"], "priority != 'normal'"),
}


def upgrade() -> None:
    for name, (columns, where) in INDEXES.items():
        op.create_index(
            f"ix_protege_threads_{name}",
            "protege_threads",
            [*columns, "updated_at", "id"],
            sqlite_where=sa.text(where),
            postgresql_where=sa.text(where),
        )
    op.create_table(
        "protege_blocked_senders",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("address", sa.Text(), nullable=False),
        sa.Column("operator", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_protege_blocked_senders"),
        sa.UniqueConstraint("address", name="uq_protege_blocked_senders_address"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "protege_undo_records",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("token", sa.Text(), nullable=False),
        sa.Column("operator", sa.Text(), nullable=False),
        sa.Column("thread_id", ID, nullable=False),
        sa.Column("before", sa.JSON(), nullable=False),
        sa.Column("after", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_protege_undo_records"),
        sa.ForeignKeyConstraint(
            ["thread_id"], ["protege_threads.id"], name="fk_protege_undo_records_thread_id"
        ),
        sqlite_autoincrement=True,
    )
    for column in ("token", "thread_id"):
        op.create_index(f"ix_protege_undo_records_{column}", "protege_undo_records", [column])
