"""Remember the pages of a website whose articles were deleted."""

import sqlalchemy as sa
from alembic import op

revision = "0032"
down_revision = "0031"


def upgrade() -> None:
    op.add_column("protege_sources", sa.Column("deleted_keys", sa.JSON(), nullable=True))
