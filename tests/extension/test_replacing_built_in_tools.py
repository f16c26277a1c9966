"""A host's tool replaces an inherited built-in tool of the same name, where that is safe."""

import pytest
from flask_sqlalchemy import SQLAlchemy

from protege import ConfigurationError, Persona, Protege, tool, tools
from protege.models.rehearsal import Difference
from protege.rehearsal.matching import compare
from tests.support.mail import mail
from tests.support.model import call
from tests.support.prompts import kind
from tests.support.tables import Step


@tool(read_only=True)
def tag_thread(tags: list[str]):
    """Tag the ticket in our help desk."""
    return "Tagged in the help desk."


@pytest.mark.parametrize("listed", [[*Persona.tools, tag_thread], [tag_thread, *Persona.tools]])
def test_the_hosts_tool_is_the_one_that_is_called(make_host, model, listed):
    host = make_host([type("Kind", (Persona,), {"tools": listed})])
    host.persona()
    model.script(call("tag_thread", tags=["vip"]), call("send_email", body="Hi.", done=True))
    host.receive(mail())
    host.drain()
    assert host.one(Step, tool="tag_thread").text == "Tagged in the help desk."


def test_two_tools_of_the_hosts_with_one_name_stop_start_up():
    with pytest.raises(ConfigurationError, match="two tools called tag_thread"):
        Protege(SQLAlchemy(), personas=[kind(tag_thread, tag_thread)])


def test_a_tool_that_protege_relies_on_cannot_be_replaced():
    @tool
    def hand_off():
        """Pass the ticket on."""

    with pytest.raises(ConfigurationError, match="two tools called hand_off"):
        Protege(SQLAlchemy(), personas=[kind(hand_off)])


def test_a_rehearsal_ignores_the_order_of_tags_only_for_the_built_in_tool(host):
    calls = "tag_thread", '{"tags": ["a", "b"]}', '{"tags": ["b", "a"]}'
    assert compare(*calls, tools.tag_thread.offer()) is Difference.SAME
    assert compare(*calls, tag_thread.offer()) is Difference.CHANGED
