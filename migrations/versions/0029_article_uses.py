"""Record the articles that runs read, follow internal text, and let a rehearsal try an article."""

import sqlalchemy as sa
from alembic import op

revision = "0029"
down_revision = "0028"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TIME = sa.DateTime(timezone=True)
USES = "protege_article_uses"


def upgrade() -> None:
    op.create_table(
        USES,
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("run_id", ID, nullable=False),
        sa.Column("article_id", ID, nullable=True),
        sa.Column("internal", sa.Boolean(), nullable=False),
        sa.Column("read_at", TIME, nullable=False),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("passages", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=f"pk_{USES}"),
        sa.ForeignKeyConstraint(["run_id"], ["protege_runs.id"], name=f"fk_{USES}_run_id"),
        sa.ForeignKeyConstraint(
            ["article_id"], ["protege_articles.id"], name=f"fk_{USES}_article_id"
        ),
        sqlite_autoincrement=True,
    )
    op.create_index(f"ix_{USES}_run_id", USES, ["run_id"])
    op.create_index(f"ix_{USES}_article_id_created_at", USES, ["article_id", "created_at"])
    op.add_column("protege_runs", sa.Column("has_internal_text", sa.Boolean(), nullable=True))
    op.add_column("protege_messages", sa.Column("has_internal_text", sa.Boolean(), nullable=True))
    op.add_column("protege_rehearsals", sa.Column("article", sa.JSON(), nullable=True))
    op.add_column("protege_rehearsals", sa.Column("article_before", sa.JSON(), nullable=True))
