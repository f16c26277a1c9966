"""Keep the name of a contact form's visitor."""

import sqlalchemy as sa
from alembic import op

revision = "0033"
down_revision = "0032"


def upgrade() -> None:
    op.add_column("protege_messages", sa.Column("reply_to_name", sa.Text(), nullable=True))
