"""Turn the exchanges into Protege's rows, with one INSERT ... SELECT for each table.

A column that is not named here takes its model's default.
"""

import json
from dataclasses import asdict
from datetime import timedelta

import sqlalchemy as sa

from benchmarks.console import year
from benchmarks.console.scratch import EXCHANGES, TEXTS
from protege import models
from protege.base import state
from protege.db.search import tokenizer
from protege.models import Decision, Gate
from protege.models.rehearsal import Difference, Pair
from protege.rehearsal.planning import MAX_RUNS

OPERATORS = ("sam@thescoop.example", "ana@thescoop.example", "lee@thescoop.example")
TAGS = {"delivery": 3, "refund": 23, "allergy": 149, "press": 9973}  # each is on one thread in n
MODELS = ("large-model", "small-model")

_ORDER, _MAIL_ID = "Order scpxid", "<xid@mail.example>"
_SENDER, _DESK = "xsender.example", "deskxdesk@thescoop.example"


class Rows:
    def __init__(self, connection: sa.Connection, *, traces: int) -> None:
        self._connection, self._traces = connection, traces
        self._is_sqlite = connection.dialect.name == "sqlite"
        one, topic = EXCHANGES.c, TEXTS.alias("topic")
        self._source = EXCHANGES.join(TEXTS, TEXTS.c.id == one.text_id).join(
            topic, topic.c.id == one.subject_id
        )
        self._subject, self._subject_terms = topic.c.subject, topic.c.subject_terms
        self._desk = _joined("desk", one.persona_id, "@thescoop.example")
        self._mail_id = _joined("<", one.id, "@mail.example>")
        self._reply_id = _joined("<", one.id, "@thescoop.example>")

    def insert(self) -> None:
        for step in (self._threads, self._arrivals, self._messages, self._runs, self._oversight):
            step()
        self._rehearsal()

    def _threads(self) -> None:
        one = EXCHANGES.c
        facts = [sa.func.min(one[name]).label(name) for name in ("at", "persona_id", "sender")]
        is_handed_off = (one.run_state == "handed_off") & ~one.is_settled
        thread = (
            sa.select(one.thread_id.label("id"), *facts, sa.func.max(one.at).label("last"))
            .add_columns(sa.func.max(sa.case((is_handed_off, 1), else_=0)).label("waits"))
            .where(one.thread_id.is_not(None))
            .group_by(one.thread_id)
            .subquery()
        )
        source, its = thread.join(TEXTS, TEXTS.c.id == thread.c.id % year.TEXTS), thread.c
        waits = its.waits == 1
        end = self._connection.scalar(sa.select(sa.func.max(one.at)))
        is_this_year = its.last > end - timedelta(days=366)
        is_closed = (its.id % 5 == 0) & ~waits
        is_assigned = (its.id % 20 == 1) & (its.last > end - timedelta(days=14))
        operator = sa.case(dict(enumerate(OPERATORS)), value=its.id % len(OPERATORS))
        priorities = {7: "urgent", 21: "urgent", 8: "high", 9: "high", 10: "high", 11: "low"}
        self._insert(
            models.Thread,
            source=source,
            id=its.id,
            created_at=its.at,
            updated_at=its.last,
            persona_id=its.persona_id,
            subject=TEXTS.c.subject,
            contact=its.sender,
            correspondent=its.sender,
            closed_at=sa.case((is_closed, its.last)),
            spam_at=sa.case((is_closed & is_this_year & (its.id % 100 == 0), its.last)),
            taken_at=sa.case((waits | is_assigned, its.last)),
            taken_by=sa.case((is_assigned, operator)),
            snoozed_at=sa.case((is_assigned & (its.id % 200 == 1) & ~waits, its.last)),
            priority=sa.case(
                (is_this_year, sa.case(priorities, value=its.id % 100, else_="normal")),
                else_="normal",
            ),
            hand_off_reason=sa.case((waits, "They ask for a person.")),
            awaits_person=waits,
        )
        self._connection.execute(sa.insert(models.Tag), [{"name": name} for name in TAGS])
        for tag_id, every in enumerate(TAGS.values(), start=1):
            has_it = is_this_year & (its.id % every == 2)
            self._insert(models.ThreadTag, has_it, source=thread, thread_id=its.id, tag_id=tag_id)
        self._insert(
            models.Participant,
            source=thread,
            thread_id=its.id,
            address=its.sender,
            is_outside=True,
            written_to=True,
        )

    def _arrivals(self) -> None:
        one = EXCHANGES.c
        is_accepted = one.outcome == "accepted"
        owned = asdict(Decision(Gate.ROUTING, True, "A persona owns it.", "DESK"))
        last = {
            "accepted": Decision(Gate.ATTACHMENTS, True, "0 files."),
            "kept": Decision(Gate.RUN, False, "It is an automatic reply.", "DESK"),
            "duplicate": Decision(Gate.DUPLICATE, False, "A persona has it.", "DESK"),
            "refused": Decision(Gate.ACCESS, False, "A deny rule matches.", "DESK"),
            "left_alone": Decision(Gate.ROUTING, False, "No recipient is a persona."),
            "unreadable": Decision(Gate.READING, False, "It has no From header."),
        }
        lists = {name: json.dumps([owned, asdict(end)]) for name, end in last.items()}
        stops = {name: end for name, end in last.items() if not end.passed}
        self._insert(
            models.Arrival,
            id=one.id,
            way_in="smtp",
            outcome=one.outcome,
            verification="verified",
            envelope_from=one.sender,
            from_address=one.sender,
            subject=self._subject,
            envelope_to=self._list(self._desk),
            mail_id=self._mail_id,
            raw=TEXTS.c.raw,
            decisions=self._json(
                sa.func.replace(sa.case(lists, value=one.outcome), "DESK", self._desk)
            ),
            gate=sa.case({name: end.gate.value for name, end in stops.items()}, value=one.outcome),
            reason=sa.case((is_accepted, ""), else_="A gate stopped it."),
            terms=self._terms(
                self._terms_of(_SENDER, _DESK, console_only=[_MAIL_ID]),
                sa.func.replace(self._subject_terms, " ", f" {tokenizer.CONSOLE_ONLY}"),
            ),
            needs_person=one.outcome == "unreadable",
            dismissed=(one.outcome == "unreadable") & one.is_settled,
        )

    def _messages(self) -> None:
        one = EXCHANGES.c
        sides = sa.union_all(*(sa.select(sa.literal(n).label("n")) for n in (0, 1))).subquery()
        is_in, is_answered = sides.c.n == 0, one.outbound_id.is_not(None)
        both = self._source.join(sides, sa.true())
        exists = one.inbound_id.is_not(None) & (is_in | is_answered)

        def either(inbound, outbound=None):
            return sa.case((is_in, inbound), else_=outbound)

        mail_id = either(self._mail_id, self._reply_id)
        self._insert(
            models.Message,
            exists,
            source=both,
            id=one.inbound_id + sides.c.n,
            thread_id=one.thread_id,
            date=one.at,
            persona_id=one.persona_id,
            correspondent=one.sender,
            mail_id=mail_id,
            direction=either("inbound", "outbound"),
            origin=either("outside", "persona"),
            arrival_id=either(one.id),
            has_html=is_in,
            kept=either(one.kept),
            answer_id=either(sa.case((one.run_state == "replied", one.outbound_id))),
            fingerprint=either(self._mail_id),
            sent_by_run_id=sa.case((~is_in, one.id)),
            root_id=sa.case((~is_in, one.inbound_id)),
            from_address=either(one.sender, self._desk),
            to=self._list(either(self._desk, one.sender)),
            subject=either(self._subject, "Re: " + self._subject),
            text=_joined("Order scp", one.id, ": ", TEXTS.c.body),
            terms=self._terms(
                *(self._subject_terms, TEXTS.c.terms, self._terms_of(_ORDER)),
                self._terms_of(console_only=[_MAIL_ID, _SENDER, _DESK]),
            ),
        )
        self._insert(
            models.Reference, exists, source=both, thread_id=one.thread_id, mail_id=mail_id
        )
        # Reports count each different wait, so these vary: a tenth take up to two days.
        spread = sa.case((one.id % 10 == 0, 172_800), else_=300)
        wait = sa.cast(one.id, sa.BigInteger) * 7919 % spread
        self._insert(
            models.Delivery,
            is_answered,
            message_id=one.outbound_id,
            address=one.sender,
            route="relay",
            attempts=1,
            state=one.delivery_state,
            attempted_at=sa.case((one.is_settled, self._later(one.at, wait)), else_=one.at),
            dismissed=(one.delivery_state == "failed") & one.is_settled,
        )
        self._insert(
            models.OutboxEntry,
            is_answered,
            message_id=one.outbound_id,
            thread_id=one.thread_id,
            raw=TEXTS.c.raw,
        )
        note = b"Two tubs of mint."
        self._insert(
            models.Attachment,
            one.inbound_id.is_not(None) & (one.id % 20 == 1),
            thread_id=one.thread_id,
            message_id=one.inbound_id,
            filename="order.txt",
            content_type="text/plain",
            size=len(note),
            digest=str(state.current().files.put(note)),
        )

    def _runs(self) -> None:
        one = EXCHANGES.c
        has_run, is_held = one.run_state.is_not(None), one.run_state == "held"
        tokens = {"input_tokens": 2400, "cached_tokens": 1800, "output_tokens": 160}
        use = {"provider": "default", "input": 2400, "cached": 1800, "output": 160}
        hosted = json.dumps([use | {"host": "api.openai.com", "model": "gpt-5.4-mini"}])
        local = json.dumps([use | {"host": "", "model": "llama"}])
        self._insert(
            models.Run,
            has_run,
            id=one.id,
            persona_id=one.persona_id,
            thread_id=one.thread_id,
            **tokens,
            message_id=one.inbound_id,
            state=one.run_state,
            has_handed_off=one.run_state == "handed_off",
            usage=self._json(sa.case((one.id % 10 == 0, hosted), else_=local)),
            started_at=one.at,
            finished_at=sa.case((~is_held, one.at)),
            reason=sa.case((one.run_state == "replied", ""), else_=self._subject),
            responsibility_id=sa.case(((one.run_state == "done") & (one.persona_id == 1), 1)),
            dismissed=one.run_state.in_(["failed", "unanswered"]) & one.is_settled,
        )
        places = sa.union_all(*(sa.select(sa.literal(n).label("n")) for n in range(3))).subquery()
        is_call = places.c.n == 1
        self._insert(
            models.Step,
            has_run & ~(is_held & (places.c.n == 2)),
            source=self._source.join(places, sa.true()),
            id=3 * one.id + places.c.n,
            run_id=one.id,
            duration_ms=900,
            kind=sa.case((is_call, "call"), else_="turn"),
            state=sa.case((is_call & is_held, "held"), else_="done"),
            tool=sa.case((is_call, "send_email"), else_=""),
            arguments=sa.case((is_call, _joined('{"body": "', self._subject, '"}')), else_=""),
            text=sa.case((is_call & ~is_held, "Sent."), else_=""),
        )
        traced = sa.select(one.id).where(has_run).order_by(one.id.desc()).limit(self._traces)
        oldest = self._connection.scalar(sa.select(sa.func.min(traced.subquery().c.id)))
        self._insert(
            models.Trace,
            has_run & (one.id >= oldest),
            run_id=one.id,
            step_id=3 * one.id,
            duration_ms=900,
            **tokens,
            request=TEXTS.c.request,
            response=TEXTS.c.response,
            settings={},
            terms=self._terms(TEXTS.c.turn, self._terms_of(_ORDER)),
            model=sa.case((one.persona_id == 1, MODELS[0]), else_=MODELS[1]),
            # As on a site with drafts, most labels are automatic, and few traces are edited.
            label=sa.case((one.id % 2 == 0, "good"), (one.id % 200 == 1, "bad")),
            label_source=sa.case(
                (one.id % 1000 == 0, "person"),
                ((one.id % 2 == 0) | (one.id % 200 == 1), "automatic"),
            ),
            is_edited=one.id % 1000 == 3,
            labellers_due_at=sa.case((one.run_state == "held", one.at)),
        )
        day = sa.func.date(one.at)
        spent = sa.select(day, one.persona_id, 2560 * sa.func.count()).where(has_run)
        self._connection.execute(
            sa.insert(models.Spending).from_select(
                ["day", "persona_id", "tokens"], spent.group_by(day, one.persona_id)
            )
        )

    def _oversight(self) -> None:
        one = EXCHANGES.c
        is_held, has_run = one.run_state == "held", one.run_state.is_not(None)
        operator = sa.case(dict(enumerate(OPERATORS)), value=one.id % len(OPERATORS))
        self._insert(
            models.Approval,
            is_held | ((one.run_state == "replied") & (one.id % 30 == 1)),
            thread_id=one.thread_id,
            run_id=one.id,
            step_id=3 * one.id + 1,
            kind="draft",
            state=sa.case((is_held, "pending"), else_="approved"),
            reason="This persona's mail needs approval.",
            heading={"to": [year.customer(0)], "cc": [], "subject": "Your order"},
            decided_by=sa.case((~is_held, operator)),
            decided_at=sa.case((~is_held, one.at)),
        )
        self._insert(
            models.Memory,
            has_run & (one.id % 10 == 1),
            persona_id=one.persona_id,
            message_id=one.inbound_id,
            is_verified=True,
            correspondent=one.sender,
            text=_joined(self._subject, f", {year.COMMON_WORD} to order scp", one.id),
        )
        self._insert(
            models.Change,
            has_run & (one.id % 10 == 1),
            operator=operator,
            table=models.Run.__tablename__,
            row_id=one.id,
            text=_joined(f"Said {year.COMMON_WORD} for order scp", one.id, "."),
        )
        self._insert(
            models.Notice,
            (one.outcome == "refused") & (one.id % 5 == 0),
            arrival_id=one.id,
            fingerprint=self._mail_id,
            state="sent",
            raw=TEXTS.c.raw,
            from_address=self._desk,
            address=one.sender,
        )

    def _rehearsal(self) -> None:
        """Insert a rehearsal of the largest size, in which every reply is reworded."""
        texts = {"instructions": "Help kindly.", "instructions_before": "Help."}
        made = {"persona_id": 1, "operator": OPERATORS[0], "estimated_tokens": 510_000, **texts}
        self._connection.execute(sa.insert(models.Rehearsal).values(made))
        _, text = next(year.texts())
        before, after = (json.dumps({"body": f"{hi},\n\n{text}\n\n{hi}."}) for hi in ("Hi", "Ciao"))
        pairs = [Pair("send_email", before, after, Difference.REWORDED)]
        last = sa.select(models.Run.id).filter_by(persona_id=1).order_by(models.Run.id.desc())
        case = {"rehearsal_id": 1, "verdict": "worded_differently", "pairs": pairs}
        runs = self._connection.scalars(last.limit(MAX_RUNS))
        cases = [case | {"run_id": run_id} for run_id in runs]
        self._connection.execute(sa.insert(models.RehearsalCase), cases)

    def _insert(self, model, /, *where, source=None, **values) -> None:
        table = model.__table__
        if "created_at" in table.c:
            values.setdefault("created_at", EXCHANGES.c.at)
        chosen = (
            value if isinstance(value, sa.ColumnElement) else sa.literal(value, table.c[name].type)
            for name, value in values.items()
        )
        rows = sa.select(*chosen).select_from(self._source if source is None else source)
        # Store the rows in the order in which they would have been written.
        rows = rows.where(*where).order_by(values.get("id", values.get("created_at")))
        self._connection.execute(table.insert().from_select(list(values), rows))

    def _terms_of(self, *texts, console_only=()):
        """Return the terms of the texts, with each exchange's values for the placeholders."""
        one = EXCHANGES.c
        words = {"xid": one.id, "xdesk": one.persona_id}
        words["xsender"] = sa.func.replace(sa.func.replace(one.sender, ".example", ""), "@", ".")
        found = sa.literal(tokenizer.stored(texts, console_only=console_only))
        for mark, word in words.items():
            found = sa.func.replace(found, mark, sa.cast(word, sa.Text))
        return found

    def _terms(self, *pieces):
        return sa.cast(_joined(*pieces), models.Message.terms.type)

    def _later(self, time, seconds):
        if self._is_sqlite:
            return sa.func.strftime("%Y-%m-%d %H:%M:%f000", time, _joined(seconds, " seconds"))
        return time + sa.cast(_joined(seconds, " seconds"), sa.Interval)

    def _list(self, address):
        return self._json(_joined('["', address, '"]'))

    def _json(self, text):
        return text if self._is_sqlite else sa.cast(text, sa.JSON)


def _joined(*pieces):
    first, *rest = (sa.cast(piece, sa.Text) for piece in pieces)
    return sum(rest, first)
