"""The `protege_*` tables. They have their own declarative base, and use the host's session."""
# ruff: noqa: F401

from protege.db.base import Base, now
from protege.models.alert import AlertedItem
from protege.models.approval import Approval, ApprovalKind, ApprovalState
from protege.models.arrival import Arrival, Decision, Gate, Outcome, Verification
from protege.models.article import Article, ArticleContent, ArticleRevision
from protege.models.article_use import ArticleUse, Excerpt
from protege.models.audit import Change
from protege.models.blocked_sender import BlockedSender
from protege.models.budget import Spending
from protege.models.daily_count import DailyCount
from protege.models.domain import Domain
from protege.models.extraction import Extraction
from protege.models.file_deletion import PendingFileDeletion
from protege.models.gap import Gap, GapReason, GapTerm, Proposal, ProposalState
from protege.models.heartbeat import Heartbeat
from protege.models.mailbox import (
    MailboxRecord,
    MailboxState,
    PostponedMail,
    SentCopy,
    WatchedFolder,
)
from protege.models.memory import Memory
from protege.models.message import (
    Attachment,
    Delivery,
    DeliveryState,
    Direction,
    Message,
    NoRunReason,
    Origin,
    OutboxEntry,
    Route,
)
from protege.models.notice import Notice
from protege.models.operator import Account, Role, SignIn, SignInAttempt
from protege.models.passage import EmbeddingProgress, PassageShard, StoredPassage
from protege.models.pause import Pause
from protege.models.persona import PersonaRecord, Responsibility, Revision
from protege.models.rehearsal import Rehearsal, RehearsalCase
from protege.models.report import ReportedOperator, Summary, Total
from protege.models.run import Ending, Run, RunState, Step, StepKind, StepState, Taint
from protege.models.saved_reply import SavedReply
from protege.models.source import ImportOutcome, PageNote, Refresh, Source, SourceKind
from protege.models.team import AlertKind, Member, MemberAlert
from protege.models.thread import Participant, Priority, Reference, Tag, Thread, ThreadTag
from protege.models.trace import Label, Trace
from protege.models.undo import UndoRecord
from protege.models.vacuum import PendingVacuum
