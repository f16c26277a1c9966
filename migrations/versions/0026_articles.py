"""Add the articles of the knowledge base, and their revisions."""

import sqlalchemy as sa
from alembic import op

revision = "0026"
down_revision = "0025"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "protege_articles",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("url", sa.Text(), nullable=True),
        sa.Column("internal", sa.Boolean(), nullable=False),
        sa.Column("persona_ids", sa.JSON(), nullable=True),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("edited_by", sa.Text(), nullable=True),
        sa.Column("updated_at", TIME, nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_protege_articles"),
        sa.UniqueConstraint("key", name="uq_protege_articles_key"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "protege_article_revisions",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("article_id", ID, nullable=False),
        sa.Column("operator", sa.Text(), nullable=True),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_protege_article_revisions"),
        sa.ForeignKeyConstraint(
            ["article_id"], ["protege_articles.id"], name="fk_protege_article_revisions_article_id"
        ),
        sqlite_autoincrement=True,
    )
    op.create_index(
        "ix_protege_article_revisions_article_id", "protege_article_revisions", ["article_id"]
    )
