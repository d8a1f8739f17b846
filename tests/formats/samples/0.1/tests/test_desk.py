from deskkit import step


def test_sensitive_message_is_turned_away(desk):
    """A message with an email address does not get through."""
    step('Send the input "Reply to ann@example.com"')
    receipt = desk.send("Reply to ann@example.com")

    step("Verify that the input is blocked")
    assert receipt.action == "blocked"

    step("Verify that the inbox is empty")
    assert desk.inbox == []


def test_plain_message_arrives(desk):
    """A message with no sensitive data reaches the inbox."""
    step('Send the input "Where is my parcel?"')
    receipt = desk.send("Where is my parcel?")

    step("Verify that the input is allowed")
    assert receipt.action == "allowed"

    step('Verify that the inbox holds "Where is my parcel?"')
    assert "Where is my parcel?" in desk.inbox
