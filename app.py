"""The Scoop: an ice-cream shop with two AI colleagues. `make run` starts it."""

import click
from flask_login import LoginManager
from flask_migrate import Migrate
from flask_wtf import CSRFProtect

from examples.scoop import help_centre, panels, settings
from examples.scoop.models import db
from examples.scoop.personas import CustomerServicePersona, OperationsPersona
from examples.scoop.seed import seed
from examples.scoop.shop import shop
from examples.scoop.stand_in import StandIn
from protege import OperatorAccounts, Protege

app = settings.configured_app()
db.init_app(app)
Migrate(app, db, directory=settings.MIGRATIONS)
CSRFProtect(app)
app.register_blueprint(shop)

operators = OperatorAccounts(LoginManager(app))
agents = Protege(
    db,
    personas=[CustomerServicePersona, OperationsPersona],
    authorize=operators,
    provider=None if settings.has_model(app) else StandIn(),
)
agents.init_app(app)
app.register_blueprint(agents.blueprint, url_prefix="/protege")
agents.thread_panel("Account")(panels.account)


@agents.dev_setup
def open_shop() -> str:
    return seed(agents, operators, if_new=add_samples if app.config["SAMPLE_HISTORY"] else None)


def add_samples() -> None:
    from examples.scoop import history  # only now, because it loads the test kit

    history.add(app, operators)
    help_centre.add()  # last, so that no model is asked to learn from the made-up threads


@app.cli.command("seed")
def seed_command() -> None:
    """Add the example's shop, personas and first accounts, but no threads or articles."""
    click.echo(seed(agents, operators))
