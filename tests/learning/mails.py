"""Made-up customer mails, each as a subject and a text, by what they ask."""

BY_QUESTION = {
    "gift cards": [
        ("Gift cards", "Hi,\n\nDo you sell gift cards?\n\nThanks,\nInes"),
        (
            "Present",
            "Hello team,\nMy sister turns 30 and loves your pistachio. Can I buy a gift card?",
        ),
        ("Question", "hi, i was wondering if you sell gift cards\n\nSent from my iPhone"),
        (
            "Gift card?",
            "Dear Sundae,\n\nWhere can I buy a gift card for a colleague?\n\nBest regards\nTom "
            "Becker\nHead of Sales, Acme Ltd\n+44 20 7946 0123",
        ),
    ],
    "dogs": [
        ("Dogs", "Are dogs allowed in the shop?"),
        (
            "Visit on Sunday",
            "Hey! We are in town this weekend with our spaniel. Are dogs allowed "
            "inside?\n\nCheers, Leo",
        ),
        (
            "Quick question",
            "Good morning,\n\nCan I bring my dog into the shop?\n\nKind regards,\nNina Patel",
        ),
    ],
    "address": [
        (
            "Order SCP-1042",
            "Hello,\nI placed order SCP-1042 yesterday. How do I change the delivery "
            "address?\nThanks\nMaya",
        ),
        (
            "Wrong address",
            "Hi there, we moved last week and I forgot. Can I change my delivery address for "
            "SCP-2210?",
        ),
        (
            "Help",
            "I typed my old flat by mistake. Is it possible to change the address on order "
            "88123?\n\n--\nRavi Nair | Designer",
        ),
        (
            "Change of address",
            "Please let me know how to update my delivery address.\n\nRegards,\nSara",
        ),
    ],
    "invoice": [
        (
            "VAT invoice",
            "Dear Sir or Madam,\n\nCould you send me a VAT invoice for order #55012?\n\nYours "
            "faithfully,\nG. Okafor",
        ),
        ("Invoice", "Our accountant is chasing me. Where do I get a VAT invoice?"),
        (
            "Receipt for SCP-0931",
            "Hi,\nI need an invoice with VAT on it. Can you help?\nThanks,\nDan",
        ),
    ],
    "nuts": [
        ("Nut allergy", "My son is allergic to nuts. Is the vanilla safe for a nut allergy?"),
        (
            "Allergies",
            "Hello,\n\nWhich flavors are safe for someone with a nut allergy?\n\nMany "
            "thanks,\nChloe",
        ),
        ("Peanuts", "Does your kitchen handle peanuts?"),
    ],
    "parking": [
        ("Parking", "Is there parking near the shop?"),
        ("Saturday", "Hi! We are driving over from Leeds with grandma. Where can we park?"),
        ("Car park", "Hello, do you have a car park?\n\nBen"),
    ],
    "students": [
        ("Discount", "Do you offer a student discount?"),
        ("Hello", "hey guys, just started uni here. any discounts for students?"),
        ("Students", "Hi Sundae,\n\nDo students get a discount with their ID?\n\nBest,\nYuki"),
    ],
    "subscription": [
        ("Cancel", "How do I cancel my subscription?"),
        (
            "Monthly box",
            "Hi,\nIt has been lovely, but our freezer is full. I would like to know how to "
            "cancel the subscription.\nThank you,\nOmar",
        ),
        ("Stop", "I want to end my monthly plan."),
    ],
    "opening": [
        ("Christmas", "Are you open on Christmas Day?"),
        ("Opening hours", "Hello,\n\nWhat are your opening hours over Christmas?\n\nThanks"),
    ],
    "gutschein": [
        (
            "Gutschein",
            "Guten Tag,\n\nkann ich bei Ihnen einen Gutschein kaufen?\n\nViele Grüße\nJan",
        ),
        ("Frage", "Hallo,\nmeine Mutter hat bald Geburtstag. Wo kann ich Gutscheine kaufen?"),
    ],
    "送料": [("送料", "送料はいくらですか。"), ("質問", "北海道への送料はいくらですか。")],
    # Each of these shares words with another question.
    "saturdays": [("Delivery", "Do you deliver on Saturdays?")],
    "leeds": [("Delivery", "Do you deliver to Leeds?")],
    "cancel order": [("Order", "How do I cancel my order?")],
    "credit cards": [("Paying", "Do you take credit cards?")],
    "bulk": [("Cafe", "Is there a discount on 30 tubs a week?")],
    "email": [("Account", "How do I change my email address?")],
}
