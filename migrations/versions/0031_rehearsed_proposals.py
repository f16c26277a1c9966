"""Record the proposal that a rehearsal tries."""

import sqlalchemy as sa
from alembic import op

revision = "0031"
down_revision = "0030"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    # On SQLite, Alembic can add a foreign key only by copying the table.
    op.execute(
        f"ALTER TABLE protege_rehearsals ADD COLUMN proposal_id {ID.compile(op.get_bind().dialect)}"
        " CONSTRAINT fk_protege_rehearsals_proposal_id REFERENCES protege_proposals (id)"
    )
    op.create_index("ix_protege_rehearsals_proposal_id", "protege_rehearsals", ["proposal_id"])
