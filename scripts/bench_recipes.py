"""`full` against `paper` on one step of each held-out test, for a model that answers in batches.

    python scripts/bench_recipes.py KB FOLDER

It writes a requests.jsonl under FOLDER for each arm. Save the answers beside it as responses.jsonl,
and run it again. With one step a test, no prompt holds another's answer as its test so far.
"""

import argparse
import random
from pathlib import Path

from held_out import add_split_arguments, split

from stepsmith.errors import UnfinishedError
from stepsmith.eval.runs import Prediction, Run, compare
from stepsmith.eval.wording import with_interval
from stepsmith.generation.options import choose_options
from stepsmith.generation.planning.outline import outline_of, tests_of
from stepsmith.generation.recipes.stepwise.drafter import Drafter
from stepsmith.generation.recipes.stepwise.walk import draft_all
from stepsmith.kb.curation.holdout import is_scored
from stepsmith.llm import open_model
from stepsmith.settings import Settings

# Each arm's recipe, its batch's folder, and the parts that it goes without.
ARMS = {
    "no model": ("full", "", ()),
    "paper": ("paper", "paper", ()),
    "full": ("full", "full", ()),
    "without repair": ("full", "full", ("repair",)),
    "without signatures": ("full", "signatures", ("signatures",)),
    "without context": ("full", "context", ("context",)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_split_arguments(parser)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    training, held_out, hidden = split(arguments)
    chance = random.Random(0)
    tests = [test for test in tests_of(held_out) if any(map(is_scored, test))]
    asked = [chance.choice([pair for pair in test if is_scored(pair)]) for test in tests]
    outlines = [outline_of(t, [pair], reference=True) for t, pair in zip(tests, asked, strict=True)]
    runs = {}
    for arm, (recipe, batch, without) in ARMS.items():
        spec = f"batch:{arguments.folder / batch}" if batch else "none"
        settings = Settings(recipe=recipe, model=spec)
        model = open_model(settings, arguments.folder / "replies")
        drafter = Drafter(training, choose_options(settings, without), model, hidden=hidden)
        try:
            drafts = [next(filter(None, row)) for row in draft_all(drafter, outlines)]
        except UnfinishedError as waiting:
            print(waiting)
            continue
        runs[arm] = Run(
            [
                Prediction(file=p.file, test=p.test, prediction=draft.code, reference=p.code)
                for p, draft in zip(asked, drafts, strict=True)
            ]
        )
    for arm, run in runs.items():
        print(arm, f"n={len(asked)}", scores(run.summary()))
        if "full" in runs and arm != "full":
            print("    full is ahead by", scores(compare(runs["full"], run)))


def scores(result: dict) -> str:
    return ", ".join(f"{metric} {with_interval(result, metric)}" for metric in ("ast", "lcs"))


if __name__ == "__main__":
    main()
