"""How far a small model's reply counts.

When such a model does not know, it copies the nearest code, which passes every static check and
does the wrong thing. So it must be sure of its reply. And where a known step or a docstring says
what that code does, it is asked separately whether the new step only rewords this.
"""

import math
import re

from stepsmith.english.wording import read
from stepsmith.generation.recipes.stepwise.prompts import one_line
from stepsmith.generation.recipes.stepwise.replies import Written
from stepsmith.llm import Reply, Request

_SURE_OF_CODE = 0.3
_SURE_OF_REWORDING = 0.5
# Asked for a yes or a no, a model overlooks added words such as "on the server". Naming the
# difference makes it look for one. The weakest models always find one, which is the safe mistake.
_COMPARISONS = """\
Pairs of steps from test procedures. B either rewords A, or asks for something that A does not.

A: Start the pump
B: Get the pump running
Difference: wording

A: Delete the newest backup
B: Delete the oldest backup
Difference: another backup

A: Verify that the queue is empty
B: Make sure no message is left in the queue
Difference: wording

A: Restart the service
B: Restart the service on the standby node
Difference: another place

A: Upload "X"
B: Send the file "X" to the server
Difference: wording

A: Copy the folder "X"
B: Copy the folder "X" with its permissions
Difference: an option

A: Verify that the user "X" does not exist
B: Check that "X" is absent from the list of users
Difference: wording

A: Verify that the valve is open
B: Verify that the valve is not leaking
Difference: another check

"""


def is_sure(written: Written) -> bool:
    return (written.likelihood or 0) >= _SURE_OF_CODE


def comparison(known: str, new: str) -> Request:
    pair = f"A: {_without_values(known)}\nB: {_without_values(new)}\nDifference:"
    return Request(prefix=_COMPARISONS + pair, temperature=0, max_tokens=1, logprobs=True)


def finds_a_rewording(reply: Reply) -> bool:
    likelihood = math.exp(sum(token.logprob for token in reply.tokens))
    # The reply is one token, and some tokenizers split the word.
    return reply.text.strip() in ("word", "wording") and likelihood >= _SURE_OF_REWORDING


def _without_values(step: str) -> str:
    """The checks see to the values. Here they would be taken for a difference."""
    for value in sorted((value.text for value in read(step).values), key=len, reverse=True):
        if value:
            step = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", "X", step)
    return one_line(step)
