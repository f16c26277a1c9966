"""Add the sources that articles are imported from."""

import sqlalchemy as sa
from alembic import op

revision = "0027"
down_revision = "0026"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "protege_sources",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("kind", sa.String(24), nullable=False),
        sa.Column("location", sa.Text(), nullable=False),
        sa.Column("internal", sa.Boolean(), nullable=False),
        sa.Column("persona_ids", sa.JSON(), nullable=True),
        sa.Column("refresh", sa.String(24), nullable=False),
        sa.Column("interruptions", sa.Integer(), nullable=False),
        sa.Column("pages_read", sa.Integer(), nullable=False),
        sa.Column("pages_found", sa.Integer(), nullable=False),
        sa.Column("finished_at", TIME, nullable=True),
        sa.Column("outcome", sa.String(24), nullable=True),
        sa.Column("summary", sa.Text(), nullable=False),
        sa.Column("notes", sa.JSON(), nullable=False),
        sa.Column("due_at", TIME, nullable=True),
        sa.Column("lease", sa.Text(), nullable=True),
        sa.Column("failing_since", TIME, nullable=True),
        sa.PrimaryKeyConstraint("id", name="pk_protege_sources"),
        sa.UniqueConstraint("kind", "location", name="uq_protege_sources_kind_location"),
        sqlite_autoincrement=True,
    )
    is_unfinished = sa.text("due_at IS NOT NULL")
    op.create_index(
        "ix_protege_sources_unfinished_due_at",
        "protege_sources",
        ["due_at"],
        sqlite_where=is_unfinished,
        postgresql_where=is_unfinished,
    )
    is_failing = sa.text("failing_since IS NOT NULL")
    op.create_index(
        "ix_protege_sources_failing_since",
        "protege_sources",
        ["failing_since"],
        sqlite_where=is_failing,
        postgresql_where=is_failing,
    )
    # On SQLite, Alembic can add a foreign key only by copying the table.
    op.execute(
        f"ALTER TABLE protege_articles ADD COLUMN source_id {ID.compile(op.get_bind().dialect)} "
        "CONSTRAINT fk_protege_articles_source_id REFERENCES protege_sources (id)"
    )
    op.create_index("ix_protege_articles_source_id", "protege_articles", ["source_id"])
