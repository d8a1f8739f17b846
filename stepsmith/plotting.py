"""One style for every plot. Nothing here touches matplotlib's global state or opens a window."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from stepsmith.errors import InputError, import_extra
from stepsmith.files import write_atomic
from stepsmith.outputs import Kind, marked_by

# Okabe and Ito's colours, which stay apart for colour-blind readers. Markers do so in print.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = ("o", "s", "^", "D", "v", "P", "X")
GREY = "#6B6B6B"

_STYLE = {
    "font.size": 9,
    "figure.titlesize": 10,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#E6E6E6",
    "grid.linewidth": 0.6,
    "lines.linewidth": 1.5,
    "lines.markersize": 4,
    "legend.frameon": False,
    # Labels hold users' text, in which a dollar sign is not the start of a formula.
    "text.parse_math": False,
    # Text stays text and ids stay the same, so an SVG is small and its diffs are too.
    "svg.fonttype": "none",
    "svg.hashsalt": "stepsmith",
}
_CREATOR = "Stepsmith plot"
# With no date in it, the same plot is the same file.
_METADATA: dict[str, dict[str, str | None]] = {
    "svg": {"Creator": _CREATOR, "Date": None},
    "pdf": {"Creator": _CREATOR, "CreationDate": None},
    "png": {"Software": _CREATOR},
}
PLOT = Kind("a plot of Stepsmith's", marked_by(_CREATOR.encode()))


@contextmanager
def figure(
    rows: int = 1, columns: int = 1, *, size: tuple[float, float] | None = None, **sharing: Any
) -> Iterator[tuple[Any, list[Any]]]:
    """A figure and its axes, row by row. Draw and `save` inside the block, where the style holds.

    `size` is in inches, and `sharing` takes matplotlib's `sharex` and `sharey`.
    """
    matplotlib = import_extra("matplotlib", "plots")
    from matplotlib.figure import Figure

    cycle = matplotlib.rcsetup.cycler(color=COLOURS)
    with matplotlib.rc_context({**_STYLE, "axes.prop_cycle": cycle}):
        drawn = Figure(figsize=size or (1 + 3.6 * columns, 0.6 + 2.7 * rows), layout="constrained")
        yield drawn, list(drawn.subplots(rows, columns, squeeze=False, **sharing).flat)


def save(drawn: Any, path: Path) -> None:
    """Write a figure in the format that the file's name ends in."""
    kind = path.suffix.lower().removeprefix(".")
    if kind not in _METADATA:
        raise InputError(f"cannot draw {path}. End its name in .png, .svg or .pdf.")
    content = io.BytesIO()
    drawn.savefig(content, format=kind, dpi=130, metadata=_METADATA[kind])
    write_atomic(path, content.getvalue())
