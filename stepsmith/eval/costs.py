"""What some cells would ask of their models."""

from collections.abc import Sequence
from dataclasses import replace

from stepsmith.eval.cells import Bench, Cell, requests_of
from stepsmith.eval.runs import Json
from stepsmith.generation.recipes.stepwise.prompts import prompt_tokens


def cost_of(cells: Sequence[Cell], bench: Bench) -> Json:
    """A prompt that several steps or cells share is paid for once, and so is counted once."""
    asked = {
        # Tuning takes minutes, and the stock embedder's prompts are about as long.
        (cell.settings.model, cell.tuned, request)
        for cell in cells
        for request in requests_of(replace(cell, tuned=False), bench)
    }
    return {
        "cells": len(cells),
        "steps": sum(len(question.scored) for cell in cells for question in bench.questions(cell)),
        "calls": len(asked),
        "input_tokens": sum(prompt_tokens(request) for _, _, request in asked),
    }
