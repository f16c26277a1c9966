"""The team's tags, and a thread's tags and priority. Each write is in the caller's transaction."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

from sqlalchemy import case, delete, func, select, update

from protege.base.cache import Cached
from protege.base.text import one_line
from protege.db.row_locks import EditedMeanwhile, lock_for_update
from protege.db.transactions import after_commit, begin_write, lock, session
from protege.errors import InvalidInput
from protege.models import Priority, Summary, Tag, Thread, ThreadTag

MAX_NAME_LENGTH = 40
MAX_TAGS = 200  # a persona reads every name in each request
MAX_TAGS_ON_A_THREAD = 10

# Priorities as numbers to sort by. The most urgent is the highest.
URGENCY_OF = {priority: rank for rank, priority in enumerate(Priority)}
URGENCY = case(URGENCY_OF, value=Thread.priority)

_JOINERS = "\u200c\u200d"  # invisible, but Persian words and some emoji need them

tag_names = Cached(lambda: sorted(session().scalars(select(Tag.name))), seconds=60)


def all_tags() -> list[Tag]:
    return list(session().scalars(select(Tag).order_by(Tag.name)))


def tags_of(thread_ids: Iterable[int]) -> dict[int, list[Tag]]:
    """Return each thread's tags in alphabetical order, by the thread's id."""
    found = select(ThreadTag.thread_id, Tag).join(Tag).where(ThreadTag.thread_id.in_(thread_ids))
    tags = defaultdict(list)
    for thread_id, tag in session().execute(found.order_by(Tag.name)):
        tags[thread_id].append(tag)
    return tags


def parse_names(text: str) -> list[str]:
    """Return the tag names in a text. For example, "#Billing, VIP " gives billing and vip."""
    text = unicodedata.normalize("NFKC", one_line(text)).lower()
    visible = "".join(c for c in text if c in _JOINERS or unicodedata.category(c) != "Cf")
    parts = (one_line(part).lstrip(f"# {_JOINERS}") for part in visible.split(","))
    names = list(dict.fromkeys(filter(None, parts)))
    if not names:
        raise InvalidInput("The tag has no name. Type one, such as billing.", field="name")
    for name in names:
        if len(name) > MAX_NAME_LENGTH:
            raise InvalidInput(
                f"“{one_line(name, 20)}” is too long for a tag. "
                f"Use at most {MAX_NAME_LENGTH} characters.",
                field="name",
            )
        if "@" in name:  # erasing a customer leaves the team's tags, and every persona reads them
            raise InvalidInput(
                "A tag cannot contain @, because tags are shared by all customers' threads. "
                "Put an address in a note instead.",
                field="name",
            )
    return names


def find_tags(names: Sequence[str]) -> list[Tag]:
    """Return the tags with these names. Nobody can delete them until the transaction ends."""
    begin_write()
    named = select(Tag).where(Tag.name.in_(names)).order_by(Tag.id)
    return list(session().scalars(named.with_for_update(read=True, key_share=True)))


def find_or_create_tags(text: str) -> list[Tag]:
    """Return the tags that an operator has typed, and create those that are new."""
    names = parse_names(text)
    lock(Tag.__tablename__)
    tags = {tag.name: tag for tag in find_tags(names)}
    if new := {name: Tag(name=name) for name in names if name not in tags}:
        if (session().scalar(select(func.count(Tag.id))) or 0) + len(new) > MAX_TAGS:
            raise InvalidInput(
                f"Your team can have at most {MAX_TAGS} tags. "
                "Use one that exists, or ask an admin to delete some.",
                field="name",
            )
        session().add_all(new.values())
        session().flush()
        after_commit(tag_names.forget)
    return [(tags | new)[name] for name in names]


def rename_tag(tag: Tag, text: str) -> Tag:
    """Rename a tag, or merge it into the one that has the name. Return the tag that remains."""
    name, *others = parse_names(text)
    if others:
        raise InvalidInput("A tag's name cannot contain a comma. Type one name.", field="name")
    lock_tag(tag)
    after_commit(tag_names.forget)
    kept = next(iter(find_tags([name])), tag)
    if kept is tag:
        tag.name = name
        return tag
    has_both = ThreadTag.thread_id.in_(select(ThreadTag.thread_id).filter_by(tag_id=kept.id))
    moving = update(ThreadTag).where(ThreadTag.tag_id == tag.id, ~has_both)
    session().connection().execute(moving.values(tag_id=kept.id))
    delete_tag(tag)
    return kept


def delete_tag(tag: Tag) -> None:
    """Delete a tag, and take it off every thread."""
    lock_tag(tag)
    Summary.recount_tagged(tag.id)
    session().connection().execute(delete(ThreadTag).filter_by(tag_id=tag.id))
    session().delete(tag)
    after_commit(tag_names.forget)


def lock_tag(tag: Tag) -> Tag:
    """Reload a tag in order to change it. No other tag can be named until the transaction ends."""
    lock(Tag.__tablename__)
    return lock_for_update(tag)


def add_tag(thread: Thread, tag: Tag) -> bool:
    """Put the tag on the thread, and return whether that changed anything."""
    thread.lock_for_update()
    if tag not in find_tags([tag.name]):
        raise InvalidInput("Someone has just renamed or deleted that tag. Try again.", field="name")
    present = session().scalars(select(ThreadTag.tag_id).filter_by(thread_id=thread.id)).all()
    if tag.id in present:
        return False
    if len(present) >= MAX_TAGS_ON_A_THREAD:
        raise InvalidInput(
            f"A thread can have at most {MAX_TAGS_ON_A_THREAD} tags. Choose fewer, or remove one.",
            field="name",
        )
    thread.is_unreported = True
    session().add(ThreadTag(thread_id=thread.id, tag_id=tag.id))
    return True


def remove_tag(thread: Thread, tag: Tag) -> bool:
    """Take the tag off the thread, and return whether that changed anything."""
    thread.lock_for_update()
    thread.is_unreported = True
    removal = delete(ThreadTag).filter_by(thread_id=thread.id, tag_id=tag.id)
    return bool(session().connection().execute(removal).rowcount)


def set_priority(thread: Thread, priority: Priority, *, seen: str | None = None) -> None:
    """Set the priority that a person chose. `seen` is the one that their page showed."""
    thread.lock_for_update()
    if seen is not None and thread.priority not in (seen, priority):
        raise EditedMeanwhile(
            f"The priority was not changed, because it was set to {thread.priority} after you "
            "opened the page. Choose again if it should still change."
        )
    thread.priority, thread.has_manual_priority = priority, True


def suggest_priority(thread: Thread, priority: Priority) -> None:
    """Set the priority that a persona chose, unless a person has chosen one."""
    thread.lock_for_update()
    if not thread.has_manual_priority:
        thread.priority = priority


def restore_priority(thread: Thread, priority: Priority, is_manual: bool) -> None:
    """Put the priority back as it was before an action that is being undone."""
    thread.lock_for_update()
    thread.priority, thread.has_manual_priority = priority, is_manual
