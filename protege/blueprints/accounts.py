"""Operator accounts on Flask-Login, for a host that has no login of its own."""

from collections.abc import Collection
from datetime import timedelta
from functools import cache
from hashlib import sha256
from secrets import token_urlsafe
from uuid import uuid4

from flask import Flask
from flask_login import LoginManager, current_user, login_user, user_logged_out
from sqlalchemy import ColumnElement, Connection, and_, delete, func, select, update
from werkzeug.security import check_password_hash, generate_password_hash

from protege.base import addresses, state
from protege.base.text import one_line, storable
from protege.blueprints.common import roles
from protege.db import transactions
from protege.db.transactions import commit_and_release, session, transaction
from protege.errors import ConfigurationError, InvalidInput
from protege.inbox import team
from protege.inbox.composer import MAX_NAME_LENGTH
from protege.models import Account, Role, SignIn, SignInAttempt, now

MIN_PASSWORD_LENGTH = 8
_SIGN_IN_DAYS = 30
_MAX_SIGN_INS = 50  # for one operator
_WINDOW_MINUTES = 15
# The limit for one email from one client is far lower than the limit for the email, so that a
# single client cannot lock an operator out.
_MAX_FOR_A_PAIR, _MAX_FOR_AN_EMAIL, _MAX_FOR_A_CLIENT = 5, 25, 50


class Throttled(InvalidInput):
    """There have been too many failed attempts to sign in."""


class OperatorAccounts:
    """Email-and-password accounts for the console, for an app that has no login.

    Pass an instance as `Protege(authorize=...)`, and the console gets its own sign-in page.
    """

    def __init__(self, login_manager: LoginManager) -> None:
        if login_manager.user_callback is not None:
            raise ConfigurationError(
                "This LoginManager already loads the app's own users. Leave OperatorAccounts "
                "out, and pass authorize=lambda: current_user.is_staff, or the like."
            )
        login_manager.user_loader(_by_secret)

    def __call__(self) -> bool:
        return isinstance(current_user, Account)

    def exists(self, email: str | None = None) -> bool:
        """Return whether this address is an operator's, or by default whether any exists."""
        if email is not None:
            return _by_email(_address(email)) is not None
        return session().scalar(select(Account.id).limit(1)) is not None

    def add(self, email: str, password: str, *, role: str = "admin", name: str = "") -> None:
        """Add an operator, whose role is "admin" or "responder", and commit."""
        add(email, password, role=role, name=name)
        commit_and_release()

    def set_role(self, email: str, role: str) -> None:
        """Make an operator an "admin" or a "responder", and commit."""
        set_role(email, role)
        commit_and_release()

    def reset_password(self, email: str, password: str) -> None:
        """Set a new password, sign the operator out everywhere, lift any lockout, and commit."""
        reset_password(email, password)
        commit_and_release()

    def remove(self, email: str) -> None:
        """Remove an operator, sign them out everywhere, and commit."""
        remove(email)
        commit_and_release()


def add(email: str, password: str, *, role: str, name: str) -> Account:
    """Add an operator, in the caller's transaction."""
    address = _address(email)
    operator = Account(
        email=address, name=_name(name), role=roles.parse(role), password_hash=_hash(password)
    )
    if _lock_and_find(address):
        commit_and_release()  # release the lock without discarding the host's work
        raise InvalidInput(
            f"{address} is an operator already. To change the password, "
            f"run: flask protege operators reset-password {address}",
            field="email",
        )
    session().add(operator)
    _record_on_team(operator)
    return operator


def set_role(email: str, role: str) -> Account:
    """Change an operator's role, in the caller's transaction."""
    new_role = roles.parse(role)
    operator = _lock_existing(_address(email), "Nothing was changed. Check the address.")
    operator.role = new_role
    _record_on_team(operator)
    return operator


def rename(email: str, name: str) -> None:
    """Change an operator's name, in the caller's transaction."""
    new_name = _name(name)
    operator = _lock_existing(_address(email), "Nothing was changed. Check the address.")
    operator.name = new_name
    _record_on_team(operator)


def has_an_admin() -> bool:
    session().flush()
    return session().scalar(select(Account.id).filter_by(role=Role.ADMIN).limit(1)) is not None


def require_an_admin() -> None:
    """Raise if the caller's change has left no admin. Its lock keeps other changes out."""
    if not has_an_admin():
        raise InvalidInput(
            "Nothing was changed, because the console would have no admin left. "
            "Make someone else an admin first.",
            field="role",
        )


def reset_password(email: str, password: str) -> Account:
    """Set a new password and sign the operator out everywhere, in the caller's transaction."""
    address, password_hash = _address(email), _hash(password)
    operator = _lock_existing(address, f"To add one, run: flask protege operators add {address}")
    _sign_out_everywhere(operator)
    operator.password_hash, operator.token = password_hash, uuid4().hex
    return operator


def remove(email: str) -> Account:
    """Remove an operator from the accounts and the team, in the caller's transaction."""
    operator = _lock_existing(_address(email), "Nothing was removed. Check the address.")
    _sign_out_everywhere(operator)
    team.remove(operator.email)
    session().delete(operator)
    return operator


def sign_in(email: str, password: str, *, client: str) -> None:
    """Check the password, store a sign-in for this browser, and commit."""
    address = addresses.parse(email) or one_line(email, 254)
    operator = _by_email(address)
    _commit_attempt(address, client)
    # An unknown address takes as long as a known one, and gets the same error.
    password_hash = operator.password_hash if operator else _decoy_hash()
    wrong = InvalidInput(
        "The email or the password is wrong. Check both, and try again.", field="password"
    )
    if not check_password_hash(password_hash, storable(password)) or operator is None:
        raise wrong
    with transaction():
        transactions.lock("operators")
        unchanged = update(Account).filter_by(token=operator.token).values(signed_in_at=now())
        if session().scalar(unchanged.returning(Account.id)) is None:
            raise wrong  # the account was reset or removed while the password was checked
        session().execute(delete(SignInAttempt).filter_by(email=address, client=client))
        _delete_old_sign_ins(operator)
        _record_on_team(operator)  # an erasure of their address takes them off it
        secret = token_urlsafe(32)
        session().add(SignIn(digest=_digest(secret), operator_token=operator.token))
    operator.secret = secret
    login_user(operator)


def current() -> Account | None:
    """Return the account that this request is signed in to, or None without operator accounts."""
    has_accounts = isinstance(state.current().extension.authorize, OperatorAccounts)
    return current_user if has_accounts and isinstance(current_user, Account) else None


def current_sign_in() -> str | None:
    """Return the digest of this request's sign-in, or None without operator accounts."""
    return _digest(account.secret) if (account := current()) else None


def still_signed_in(connection: Connection, digests: Collection[str]) -> dict[str, Role]:
    """Return the current role for each of the digests whose sign-in is still valid."""
    query = select(SignIn.digest, Account.role).join(Account, _is_valid())
    rows = connection.execute(query.where(SignIn.digest.in_(digests)))
    return {row.digest: row.role for row in rows}


@user_logged_out.connect  # type: ignore[untyped-decorator]
def _end_sign_in(app: Flask, user: object) -> None:
    """Delete this browser's sign-in, and commit. The host may also call `logout_user`."""
    if isinstance(user, Account):
        with transaction():
            session().execute(delete(SignIn).filter_by(digest=_digest(user.secret)))


def _record_on_team(operator: Account) -> None:
    team.record(operator.email, name=operator.name, role=operator.role)


def _delete_old_sign_ins(operator: Account) -> None:
    """Delete expired sign-ins, this browser's previous one, and any over the limit."""
    session().execute(delete(SignIn).where(~select(Account.id).where(_is_valid()).exists()))
    if replaced := current_sign_in():
        session().execute(delete(SignIn).filter_by(digest=replaced))
    theirs = select(SignIn.id).filter_by(operator_token=operator.token)
    oldest = theirs.order_by(SignIn.id.desc()).offset(_MAX_SIGN_INS - 1)
    session().execute(delete(SignIn).where(SignIn.id.in_(oldest)))


def _sign_out_everywhere(operator: Account) -> None:
    session().execute(delete(SignIn).filter_by(operator_token=operator.token))
    session().execute(delete(SignInAttempt).filter_by(email=operator.email))


def _is_valid() -> ColumnElement[bool]:
    """Return the condition for a valid sign-in, which requests and sockets share."""
    is_recent = SignIn.created_at > now() - timedelta(days=_SIGN_IN_DAYS)
    return and_(SignIn.operator_token == Account.token, is_recent)


def _commit_attempt(email: str, client: str) -> None:
    """Record an attempt before its password is checked, so that parallel guesses count."""
    with transaction():
        transactions.lock("sign-in")
        forgotten = SignInAttempt.created_at < now() - timedelta(minutes=_WINDOW_MINUTES)
        session().execute(delete(SignInAttempt).where(forgotten))
        same_email, same_client = SignInAttempt.email == email, SignInAttempt.client == client
        counts = select(
            func.count().filter(same_email & same_client) < _MAX_FOR_A_PAIR,
            func.count().filter(same_email) < _MAX_FOR_AN_EMAIL,
            func.count().filter(same_client) < _MAX_FOR_A_CLIENT,
        ).select_from(SignInAttempt)
        allowed = all(session().execute(counts).one())
        if allowed:
            session().add(SignInAttempt(email=email, client=client))
    if not allowed:
        raise Throttled(
            f"There have been too many attempts. Wait {_WINDOW_MINUTES} minutes, and try again.",
            field="password",
        )


def _by_secret(secret: str) -> Account | None:
    query = select(Account).join(SignIn, _is_valid()).where(SignIn.digest == _digest(secret))
    if operator := session().scalar(query):
        operator.secret = secret
    return operator


def _digest(secret: str) -> str:
    return sha256(secret.encode()).hexdigest()


def _lock_and_find(address: str) -> Account | None:
    """Lock the accounts until the transaction ends, and return the address's operator."""
    transactions.lock("operators")
    query = select(Account).filter_by(email=address)
    return session().scalar(query.execution_options(populate_existing=True))


def _lock_existing(address: str, remedy: str) -> Account:
    if operator := _lock_and_find(address):
        return operator
    commit_and_release()  # release the lock without discarding the host's work
    raise InvalidInput(f"{address} is not an operator. {remedy}", field="email")


def _by_email(address: str) -> Account | None:
    return session().scalar(select(Account).filter_by(email=address))


def _address(email: str) -> str:
    if address := addresses.parse(email):
        return address
    raise InvalidInput(
        f"“{one_line(email, 80)}” is not an email address. Write it as sam@example.com.",
        field="email",
    )


def _name(typed: str) -> str:
    if len(name := one_line(typed)) > MAX_NAME_LENGTH:
        too_long = f"The name is too long. Shorten it to {MAX_NAME_LENGTH} characters."
        raise InvalidInput(too_long, field="name")
    return name


def _hash(password: str) -> str:
    if len(password) < MIN_PASSWORD_LENGTH:
        raise InvalidInput(
            f"The password is too short. Use at least {MIN_PASSWORD_LENGTH} characters.",
            field="password",
        )
    return generate_password_hash(storable(password))


@cache
def _decoy_hash() -> str:
    return generate_password_hash(uuid4().hex)
