"""The shop's two kinds of persona, with their tools and resolvers."""

from examples.scoop.models import Customer, Flavor
from examples.scoop.tools import check_stock, issue_refund, lookup_order
from protege import Context, Persona, Resolver
from protege.providers import PromptMessage
from protege.resolvers import (
    KnowledgeResolver,
    LoadRecordResolver,
    LoadTextResolver,
    MemoryResolver,
    ThreadHistoryResolver,
)
from protege.tools import (
    create_file,
    follow_up,
    forget,
    hand_off,
    no_reply,
    read_attachment,
    remember,
    search_knowledge,
    search_mail,
    send_email,
    tag_thread,
)

RECENT_ORDERS = 5


INSTRUCTIONS = LoadTextResolver(lambda context: context.persona.instructions, name="Instructions")


class CustomerContextResolver(Resolver):
    def __str__(self) -> str:
        return "Customer"

    def resolve(self, context: Context) -> PromptMessage | None:
        customer = Customer.find(context.correspondent)
        if customer is None:
            return None
        recent = ", ".join(order.number for order in customer.orders[:RECENT_ORDERS])
        return self.message(
            role="system",
            content=f"You're speaking with {customer.name} ({customer.email}).\n"
            f"Recent orders: {recent or 'none'}.",
        )


class CustomerServicePersona(Persona):
    tools = [
        lookup_order,
        check_stock,
        issue_refund,
        read_attachment,
        send_email,
        no_reply,
        hand_off,
        follow_up,
        remember,
        forget,
        search_knowledge,
        search_mail,
        tag_thread,
    ]
    # What all customers share comes first, since providers cache the start of a prompt.
    message_resolvers = [
        INSTRUCTIONS,
        LoadRecordResolver(
            lambda context: Flavor.available(), fields=["name", "price"], title="Today's menu"
        ),
        CustomerContextResolver(),
        MemoryResolver(),
        ThreadHistoryResolver(limit=20),
        KnowledgeResolver(),
    ]


class OperationsPersona(Persona):
    tools = [check_stock, read_attachment, create_file, send_email, no_reply]
    message_resolvers = [
        INSTRUCTIONS,
        ThreadHistoryResolver(limit=20),
    ]
    responsibility_resolvers = [INSTRUCTIONS]
