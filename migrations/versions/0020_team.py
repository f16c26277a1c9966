"""Operators form a team, whose members are assigned threads and get alerts."""

import sqlalchemy as sa
from alembic import op

revision = "0020"
down_revision = "0019"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.add_column(
        "protege_threads",
        sa.Column("assigned_by_turn", sa.Boolean(), nullable=False, server_default=sa.false()),
    )
    op.create_table(
        "protege_members",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("email", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("role", sa.String(24), nullable=False),
        sa.Column("takes_turns", sa.Boolean(), nullable=False, server_default=sa.false()),
        sa.Column("last_turn", sa.Integer(), nullable=False, server_default="0"),
        sa.PrimaryKeyConstraint("id", name="pk_protege_members"),
        sa.UniqueConstraint("email", name="uq_protege_members_email"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "protege_member_alerts",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("member_id", ID, nullable=False),
        sa.Column("thread_id", ID, nullable=False),
        sa.Column("kind", sa.String(24), nullable=False),
        sa.Column("actor", sa.Text(), nullable=True),
        sa.Column("read_at", TIME, nullable=True),
        sa.Column("awaits_mail", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_protege_member_alerts"),
        sa.ForeignKeyConstraint(
            ["member_id"], ["protege_members.id"], name="fk_protege_member_alerts_member_id"
        ),
        sa.ForeignKeyConstraint(
            ["thread_id"], ["protege_threads.id"], name="fk_protege_member_alerts_thread_id"
        ),
        sqlite_autoincrement=True,
    )
    alerts = "protege_member_alerts"
    op.create_index(f"ix_{alerts}_member_id_read_at", alerts, ["member_id", "read_at"])
    op.create_index(f"ix_{alerts}_thread_id", alerts, ["thread_id"])
    op.create_index(
        f"ix_{alerts}_awaits_mail_id",
        alerts,
        ["awaits_mail", "id"],
        sqlite_where=sa.text("awaits_mail = 1"),
        postgresql_where=sa.text("awaits_mail"),
    )
    op.execute(
        "INSERT INTO protege_members (created_at, email, name, role) "
        "SELECT created_at, email, name, role FROM protege_operators ORDER BY id"
    )
    _lower_assignees()


def _lower_assignees() -> None:
    """Put assignees' addresses in lower case. A host's login may have given them with capitals."""
    threads = sa.table("protege_threads", sa.column("taken_by", sa.Text()))
    emails = sa.select(threads.c.taken_by).where(threads.c.taken_by.contains("@")).distinct()
    for email in op.get_bind().scalars(emails).all():
        if email != email.lower():  # SQL's `lower` may leave letters outside ASCII as they are
            theirs = threads.update().where(threads.c.taken_by == email)
            op.execute(theirs.values(taken_by=email.lower()))
