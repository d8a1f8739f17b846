"""Kills by budget."""

import math
import textwrap
from pathlib import Path
from typing import Any

import numpy as np

from stepsmith.faults.selection import Budget, Selection, Study
from stepsmith.plotting import COLOURS, GREY, figure, save

_TITLE_WIDTH = 75


def plot_kills(study: Study, selection: Selection, path: Path) -> None:
    """Every strategy's whole ordering, with the selection marked."""
    unit = selection.budget.unit
    costs = study.costs(unit)
    killable = max(study.killable, 1)
    with figure(size=(6.4, 3.8)) as (drawn, (axes,)):
        for strategy, colour in zip(study.strategies, COLOURS, strict=False):
            order = study.order(strategy, Budget(math.inf, unit), selection.seed)
            chosen = strategy == selection.strategy
            axes.step(
                np.cumsum(costs[order]),
                100 * np.array(study.curve(order)) / killable,
                where="post",
                label=strategy,
                color=colour,
                linewidth=2.2 if chosen else 1.1,
                zorder=3 if chosen else 2,
            )
        axes.axvline(selection.budget.amount, color=GREY, linestyle=":", linewidth=1)
        axes.plot(
            selection.budget.amount,
            100 * selection.killed / killable,
            "ko",
            zorder=4,
            label=f"selected: {selection.killed:,} of {study.killable:,}",
        )
        axes.set(xscale="log", ylim=(0, 102), xlabel=f"Budget ({unit})")
        title = textwrap.fill(f"Scored on {study.scored_on}", _TITLE_WIDTH)
        axes.set(ylabel="Killable faults killed (%)", title=title)
        _label_plainly(axes)
        axes.legend(loc="best")
        save(drawn, path)


def _label_plainly(axes: Any) -> None:
    """A logarithmic axis labels itself with formulas, which our style shows as their source."""
    low, high = axes.get_xlim()
    axes.minorticks_off()
    axes.xaxis.get_major_locator().set_params(subs=(1, 2, 5) if high < 2000 * low else (1,))
    axes.xaxis.set_major_formatter("{x:g}")
