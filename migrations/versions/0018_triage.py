"""Threads have tags and a priority, and can be snoozed."""

import sqlalchemy as sa
from alembic import op

revision = "0018"
down_revision = "0017"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    priority = sa.Column("priority", sa.String(24), nullable=False, server_default="normal")
    op.add_column("protege_threads", priority)
    op.add_column("protege_threads", sa.Column("snoozed_at", TIME, nullable=True))
    op.add_column("protege_threads", sa.Column("snoozed_until", TIME, nullable=True))
    is_snoozed = sa.text("snoozed_at IS NOT NULL")
    op.create_index(
        "ix_protege_threads_snoozed_at",
        "protege_threads",
        ["snoozed_at"],
        sqlite_where=is_snoozed,
        postgresql_where=is_snoozed,
    )
    op.create_table(
        "protege_tags",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_protege_tags"),
        sa.UniqueConstraint("name", name="uq_protege_tags_name"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "protege_thread_tags",
        sa.Column("thread_id", ID, nullable=False),
        sa.Column("tag_id", ID, nullable=False),
        sa.PrimaryKeyConstraint("thread_id", "tag_id", name="pk_protege_thread_tags"),
        sa.ForeignKeyConstraint(
            ["thread_id"], ["protege_threads.id"], name="fk_protege_thread_tags_thread_id"
        ),
        sa.ForeignKeyConstraint(
            ["tag_id"], ["protege_tags.id"], name="fk_protege_thread_tags_tag_id"
        ),
    )
    op.create_index(
        "ix_protege_thread_tags_tag_id_thread_id", "protege_thread_tags", ["tag_id", "thread_id"]
    )
