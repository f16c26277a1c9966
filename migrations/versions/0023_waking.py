"""A thread records when its snooze ended, and whether a person chose its priority."""

import sqlalchemy as sa
from alembic import op

revision = "0023"
down_revision = "0022"


def upgrade() -> None:
    op.add_column("protege_threads", sa.Column("woke_at", sa.DateTime(timezone=True)))
    op.add_column(
        "protege_threads",
        sa.Column("has_manual_priority", sa.Boolean(), nullable=False, server_default=sa.false()),
    )
