"""A thread can be marked as spam."""

import sqlalchemy as sa
from alembic import op

revision = "0019"
down_revision = "0018"


def upgrade() -> None:
    spam_at = sa.Column("spam_at", sa.DateTime(timezone=True), nullable=True)
    op.add_column("protege_threads", spam_at)
    is_spam = sa.text("spam_at IS NOT NULL")
    op.create_index(
        "ix_protege_threads_spam_at",
        "protege_threads",
        ["spam_at"],
        sqlite_where=is_spam,
        postgresql_where=is_spam,
    )
