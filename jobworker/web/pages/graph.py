"""Lays a workflow out from left to right, in pixels."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from rich.cells import cell_len

from jobworker.wording import abridged

MOST_STEPS, MOST_EDGES = 2000, 50_000
BOX_HEIGHT = 64

# Past so many pieces of line, each from one column to the next, none could be followed.
_MOST_CURVES = 3000
# Names are in a font of fixed width. With 34 characters, a box still fits on a phone.
_LONGEST_NAME, _CHARACTER_WIDTH, _PADDING, _NARROWEST = 34, 8, 28, 208

_COLUMN_GAP, _ROW_GAP, _MARGIN = 56, 18, 6

_Place = tuple[str, int]
"""A step and a column. In the step's own column it is its box, and further right a lane for its edges."""


class Edge(NamedTuple):
    source: str
    target: str
    path: str
    """In SVG's notation."""


class Graph(NamedTuple):
    width: int
    height: int
    box_width: int
    labels: dict[str, str]
    boxes: dict[str, tuple[int, int]]
    """Each step's top left corner."""
    edges: list[Edge] | None
    """`None` if they are too many. The browser then draws those of one step at a time."""


def lay_out(after: Mapping[str, Sequence[str]]) -> Graph | None:
    """`after` has each step behind those that it runs after. `None` if the graph is too large to draw."""
    if not 0 < len(after) <= MOST_STEPS or sum(map(len, after.values())) > MOST_EDGES:
        return None
    columns: dict[str, int] = {}
    for step, earlier in after.items():
        columns[step] = max((columns[each] + 1 for each in earlier), default=0)
    has_lines = sum(columns[step] - columns[each] for step in after for each in after[step]) <= _MOST_CURVES
    # An edge that skips columns gets a lane in each, or it would seem to come from the boxes that it crosses.
    courses = {}
    for step, earlier in after.items():
        for source in earlier:
            lanes = range(columns[source] + 1, columns[step]) if has_lines else ()
            courses[source, step] = [
                *((source, at) for at in (columns[source], *lanes)),
                (step, columns[step]),
            ]
    feeders: dict[_Place, set[_Place]] = {place: set() for place in columns.items()}
    for course in courses.values():
        for left, right in pairwise(course):
            feeders.setdefault(right, set()).add(left)
    middles, height = _stack(feeders, columns)
    labels = abridged(after, _LONGEST_NAME)
    width = max(_NARROWEST, _PADDING + _CHARACTER_WIDTH * max(map(cell_len, labels.values())))
    edges = (Edge(*ends, _path(course, middles, width)) for ends, course in courses.items())
    return Graph(
        width=_left(max(columns.values()), width) + width + _MARGIN,
        height=height,
        box_width=width,
        labels=labels,
        boxes={step: (_left(at, width), middles[step, at] - BOX_HEIGHT // 2) for step, at in columns.items()},
        edges=list(edges) if has_lines else None,
    )


def _stack(
    feeders: Mapping[_Place, set[_Place]], columns: Mapping[str, int]
) -> tuple[dict[_Place, int], int]:
    """Each place's middle, and the whole height. Sorting a column by its feeders' middles saves crossings."""
    heights = defaultdict[int, dict[_Place, int]](dict)
    for step, column in feeders:
        heights[column][step, column] = _ROW_GAP + (BOX_HEIGHT if columns[step] == column else 0)
    tallest = max(sum(places.values()) for places in heights.values())
    middles: dict[_Place, int] = {}
    for _, places in sorted(heights.items()):
        top = (tallest - sum(places.values())) // 2
        for place in sorted(
            places, key=lambda place: fmean([middles[each] for each in feeders[place]] or [0])
        ):
            middles[place] = top + places[place] // 2
            top += places[place]
    return middles, tallest


def _left(column: int, box_width: int) -> int:
    return _MARGIN + column * (box_width + _COLUMN_GAP)


def _path(course: Sequence[_Place], middles: Mapping[_Place, int], box_width: int) -> str:
    curves = []
    for left, right in pairwise(course):
        x = _left(right[1], box_width)
        bend = x - _COLUMN_GAP // 2
        curves.append(
            f"H{x - _COLUMN_GAP}C{bend} {middles[left]} {bend} {middles[right]} {x} {middles[right]}"
        )
    return f"M{_left(course[0][1], box_width) + box_width} {middles[course[0]]}" + "".join(curves)
