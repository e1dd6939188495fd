"""Draws the cost of a poll in each system."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
import matplotlib.figure

from benchmarks.figures import Figure


def draw(path: Path, figures: Sequence[Figure]) -> None:
    ranked = sorted(figures, key=lambda figure: figure.value)
    names, values = [str(figure.bar) for figure in ranked], [figure.value for figure in ranked]
    below = [figure.value - min(figure.samples) for figure in ranked]
    above = [max(figure.samples) - figure.value for figure in ranked]
    canvas = matplotlib.figure.Figure(figsize=(8, 3.4), layout="constrained")
    axes = canvas.subplots()
    colours = ["#1f6feb" if name.startswith("jobworker") else "#afb8c1" for name in names]
    bars = axes.barh(names, values, xerr=[below, above], color=colours)
    axes.bar_label(bars, [f"{value:.3g} ms" for value in values], padding=4)
    axes.set_xlabel("CPU for one job's poll, in ms, store included")
    axes.margins(x=0.12)
    axes.spines[["top", "right"]].set_visible(False)
    path.parent.mkdir(exist_ok=True)
    # The same figures give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "jobworker"}):
        canvas.savefig(path, metadata={"Date": None, "Creator": None})
