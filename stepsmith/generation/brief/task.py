"""The end of a brief: which file to write, or which steps of one that exists."""

from collections.abc import Sequence

from stepsmith.codebase.quotation import fenced
from stepsmith.generation.brief.own_file import visible_text
from stepsmith.generation.planning.plan import Plan
from stepsmith.generation.planning.targets import TestPlan
from stepsmith.kb.symbols import Module


def task_for(
    test: TestPlan, plan: Plan, wanted: Sequence[int], file: Module | None, path: str
) -> str:
    """`file` is what stands at `path` already. `wanted` are the places of the steps to write."""
    numbers = ", ".join(str(place + 1) for place in wanted)
    which = f"step {numbers}" if len(wanted) == 1 else f"steps {numbers}"
    into = test.target.into
    if test.revision and file:
        return (
            f"The test exists, and people may have edited it. This is {path}:\n"
            f"{fenced(visible_text(file, test.name))}\n"
            f"Write the code of {which} of the procedure above, to fit in with the other steps, "
            "which stay as they are and may need names that these steps bind. Reply with the test "
            f"`{test.name}` holding only {which}, below the imports and any new functions that "
            "this code needs. It may ask for further fixtures. Nothing else of your reply is used, "
            "so any new set-up has to be in these steps."
        )
    if into is not None and file:
        where = f"the class `{into}`" if into else "it"
        lines = [
            f"A person wrote {path}. This is all of it but its other tests:",
            fenced(visible_text(file, test.name, into)),
            f"Add the test `{test.name}` to {where}, using the set-up and helpers that are there; "
            "they cannot be changed. Reply with a file that holds only what is new: further "
            "imports and helpers, and the test, under its class's header if it has one.",
        ]
    else:
        lines = [f"Write the whole file {path}, with one test, `{test.name}`."]
        if file or len(test.target.procedures) > 1:
            lines.append("Other tests will share the file, so nothing in it may act on every test.")
    if plan.columns:
        lines.append("Read the rows' variables, but do not define them. That is done afterwards.")
    if len(wanted) < len(plan.steps):
        lines.append(
            f"Set up for all the steps, but for now write only {which}. Leave the others out."
        )
    return "\n".join(lines)
