# stepsmith: {"format": 1, "case": "DESK-1", "from": "../inbox.md",
# stepsmith: "test": "test_desk_1", "marker": "step({text})",
# stepsmith: "about": "Ux9uic:rReuNJcuh2U8Fpq"}
# stepsmith: WYBuOu:a34:sxykp8 m8fZo4:a52:M3W 3KeBlW:u1:fUK.87v kqCpZY:r91c:vCL

from deskkit import step


def test_desk_1(desk):
    """DESK-1: A greeting arrives

    Preconditions:
    - The filter is on.

    Requirements:
    - REQ-7
    """
    try:
        step('Send the input "Grüße aus Köln". Expected: The input is allowed')
        receipt = desk.send("Grüße aus Köln")
        assert receipt.action == "allowed"

        step('Verify that the inbox holds "Grüße aus Köln"')
        assert desk.inbox == ["Grüße aus Köln"]  # By hand.

        step("Ask the night shift to wave at the camera")
        raise NotImplementedError(
            "Unresolved step: Ask the night shift to wave at the camera"
        )
        # Problem: the draft is for another step, "Send the input "Grüße aus Köln"": "Ask ... camera" in place of "Send input Grüße aus Köln"
        # Best draft:
        #     receipt = desk.send("Grüße aus Köln")
    finally:
        step("Empty the inbox")
        desk.inbox.clear()
