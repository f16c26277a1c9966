"""An operator can send a draft back, and add files to one."""

import sqlalchemy as sa
from alembic import op

revision = "0022"
down_revision = "0021"


def upgrade() -> None:
    op.add_column("protege_approvals", sa.Column("is_sent_back", sa.Boolean(), nullable=True))
    op.add_column("protege_attachments", sa.Column("is_from_an_edit", sa.Boolean(), nullable=True))
    redraft_at = sa.Column("redraft_at", sa.DateTime(timezone=True), nullable=True)
    op.add_column("protege_runs", redraft_at)
