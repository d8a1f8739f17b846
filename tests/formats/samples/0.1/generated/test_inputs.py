# stepsmith: {"format": 1, "case": "support-desk-blocked", "from": "../handoff.json",
# stepsmith: "test": "test_support_desk_blocked", "marker": "step({text})",
# stepsmith: "about": "g8KgFi:3E2", "parameters": "id_value, input_value, categories",
# stepsmith: "rows": "N3YzWb:nBt"}
# stepsmith: UKwtXQ:a43+:7zX OIYsfi:r91+:sJ7

import pytest
from deskkit import step


@pytest.mark.parametrize(
    "id_value, input_value, categories",
    [
        pytest.param(
            "cat-1",
            "Call 202-555-0143. Mail me at jo@example.org.",
            "email, phone",
            id="cat-1",
        )
    ],
)
def test_support_desk_blocked(desk, id_value, input_value, categories):
    """support-desk-blocked: The input is blocked"""
    step('Send the input "${input}"')
    receipt = desk.send(input_value)

    step("Verify that the input is blocked")
    assert receipt.action == "blocked"
