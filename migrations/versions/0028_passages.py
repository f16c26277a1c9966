"""Add the passages that the knowledge base searches."""

import sqlalchemy as sa
from alembic import op

revision = "0028"
down_revision = "0027"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "protege_passages",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("article_id", ID, nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("language", sa.Text(), nullable=False),
        sa.Column("embedded_by", sa.Text(), nullable=True),
        sa.Column("term_counts", sa.LargeBinary(), nullable=False),
        sa.Column("signs", sa.LargeBinary(), nullable=True),
        sa.Column("heading", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("vector", sa.LargeBinary(), nullable=True),
        sa.PrimaryKeyConstraint("id", name="pk_protege_passages"),
        sa.ForeignKeyConstraint(
            ["article_id"], ["protege_articles.id"], name="fk_protege_passages_article_id"
        ),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_protege_passages_article_id", "protege_passages", ["article_id"])
    op.create_index("ix_protege_passages_embedded_by", "protege_passages", ["embedded_by"])
    op.create_table(
        "protege_passage_shards",
        sa.Column("number", ID, nullable=False, autoincrement=False),
        sa.Column("version", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("number", name="pk_protege_passage_shards"),
    )
    op.create_table(
        "protege_embedding_progress",
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("holder", sa.Text(), nullable=True),
        sa.Column("due_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("error", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("model", name="pk_protege_embedding_progress"),
    )
