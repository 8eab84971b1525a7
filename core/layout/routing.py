"""Routes wires round nodes: as a plain curve where that is free, else along level lanes."""

import heapq
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from gradloom.core.layout.boxes import Box, Boxes, Piece, bounds

Point = tuple[float, float]
Corners = tuple[Point, ...]
"""A route from port to port. With only those two it is a curve."""
_Visit = tuple[int, int, int, int]
"""A column, a row, and the step across and down that led there."""

_STANDOFF = 15.0
_CLEARANCE = 4.0
_LANE_OFFSETS = 0.0, 8.0, -8.0, 16.0, -16.0
_LANE_WIDTH = 7.0
_BEND_COST = 40.0
_DETOUR = 320.0
_BUS_WIRES, _LONGEST_CURVE_ON_A_BUS = 6, 120.0
_CELL = 512.0
_CURVE_STEPS = 16
_MOST_BOXES_SEARCHED = 48
_MOST_CELLS = 64


class _Span(NamedTuple):
    """A rectangle by its sides, which is quicker to test than a `Box`."""

    left: float
    top: float
    right: float
    bottom: float


def curve_reach(start: Point, end: Point) -> float:
    """How far a curve's control points lie from its ends."""
    return max(abs(end[0] - start[0]) / 2, 30.0)


class Router:
    """Knows the boxes of one scope, and the lanes that its wires have taken."""

    def __init__(self) -> None:
        self.is_thorough = True
        """Otherwise a wire takes one lane at most, and may share it."""
        self._boxes: dict[Piece, Box] = {}
        self._cells: dict[tuple[int, int], dict[Piece, _Span]] = defaultdict(dict)
        self._before: dict[Piece, Box | None] = {}
        self._lanes: dict[int, tuple[int, list[_Span]]] = {}

    def put(self, key: Piece, box: Box | None) -> None:
        if (old := self._boxes.get(key)) == box:
            return
        self._before.setdefault(key, old)
        if old is not None:
            del self._boxes[key]
            for cell in _cells_under(old):
                del self._cells[cell][key]
        if box is not None:
            self._boxes[key] = box
            for cell in _cells_under(box):
                self._cells[cell][key] = _Span(box.x, box.y, box.right, box.bottom)

    def put_only(self, boxes: Boxes) -> None:
        for key in self._boxes.keys() | boxes.keys():
            self.put(key, boxes.get(key))

    def take_disturbed(self) -> Box | None:
        """The area in which wires may need other routes since this was last asked."""
        pairs = [(old, self._boxes.get(key)) for key, old in self._before.items()]
        self._before = {}
        moves = {_move(*pair) for pair in pairs}
        is_one_move = len(moves) == 1 and None not in moves
        changed = [box for pair in pairs if pair[0] != pair[1] for box in pair if box]
        if not changed or (is_one_move and len(pairs) == len(self._boxes)):
            return None
        (x, y, width, height), margin = bounds(changed), 2 * _STANDOFF
        return Box(x - margin, y - margin, width + 2 * margin, height + 2 * margin)

    def release(self, wire: int) -> None:
        self._lanes.pop(wire, None)

    def route(self, wire: int, source: int, start: Point, end: Point, wires: int = 1) -> Corners:
        """A wire's route. Only wires from one source share a lane, where there is a choice.

        The long wires of a source with many `wires` keep to lanes, and so form one bus.
        """
        self.release(wire)
        between = _span_of((start, end))
        is_on_bus = wires >= _BUS_WIRES and math.dist(start, end) > _LONGEST_CURVE_ON_A_BUS
        may_curve = start[0] < end[0] and not is_on_bus
        if may_curve and _is_curve_free(start, end, self._near(between, 0, _CLEARANCE)):
            return start, end
        if math.dist(start, end) < 2 * _STANDOFF:
            return start, end
        first, last = (start[0] + _STANDOFF, start[1]), (end[0] - _STANDOFF, end[1])
        near = self._near(between, 2 * _STANDOFF, _DETOUR)
        lanes = sorted(
            (_tidied((start, *way, end)) for way in _lanes(first, last, near)), key=_cost
        )
        found = next((lane for lane in lanes if _is_free(lane[1:-1], near)), None)
        if found is None and self.is_thorough:
            found = self._search(start, first, last, end)
        corners = found or lanes[0]
        if self.is_thorough:
            corners = self._spread(corners, source)
            self._lanes[wire] = source, [_span_of(pair) for pair in pairwise(corners)]
        return corners

    def _near(self, span: _Span, across: float, down: float) -> list[_Span]:
        left, top = span.left - across, span.top - down
        right, bottom = span.right + across, span.bottom + down
        columns, rows = _cell_range(left, right), _cell_range(top, bottom)
        cells: Iterable[tuple[int, int]] = self._cells
        if len(columns) * len(rows) < len(self._cells):
            cells = ((column, row) for column in columns for row in rows)
        found = {s for cell in cells if cell in self._cells for s in self._cells[cell].values()}
        return [s for s in found if s[0] < right and left < s[2] and s[1] < bottom and top < s[3]]

    def _search(self, start: Point, first: Point, last: Point, end: Point) -> Corners | None:
        near = self._near(_span_of((first, last)), _DETOUR, _DETOUR)
        way = _shortest(first, last, near) if len(near) <= _MOST_BOXES_SEARCHED else None
        return None if way is None else _tidied((start, *way, end))

    def _spread(self, corners: Corners, source: int) -> Corners:
        """The route with each inner stretch moved off those of other wires, if there is room."""
        taken = [s for owner, spans in self._lanes.values() if owner != source for s in spans]
        near = self._near(_span_of(corners), 2 * _STANDOFF, 2 * _STANDOFF)
        points = list(corners)
        for place in range(1, len(points) - 2):
            (x, y), (u, v) = points[place : place + 2]
            for offset in _LANE_OFFSETS:
                across, down = (offset, 0.0) if x == u else (0.0, offset)
                moved = (x + across, y + down), (u + across, v + down)
                span = _span_of(moved)
                is_shared = any(_runs_along(span, other) for other in taken)
                if not is_shared and (not offset or _is_free(moved, near)):
                    points[place : place + 2] = moved
                    break
        return tuple(points)


def _move(old: Box | None, new: Box | None) -> Point | None:
    """How far a box has moved, if that is all that has changed."""
    if old is None or new is None or old[2:] != new[2:]:
        return None
    return new.x - old.x, new.y - old.y


def _cell_range(low: float, high: float) -> range:
    return range(int(low // _CELL), int(high // _CELL) + 1)


def _cells_under(box: Box) -> list[tuple[int, int]]:
    """Only the first few of an enormous box's, which wires may then cross."""
    columns, rows = _cell_range(box.x, box.right), _cell_range(box.y, box.bottom)
    return [(column, row) for column in columns[:_MOST_CELLS] for row in rows[:_MOST_CELLS]]


def _span_of(points: Collection[Point]) -> _Span:
    xs, ys = zip(*points, strict=True)
    return _Span(min(xs), min(ys), max(xs), max(ys))


def _is_free(points: Iterable[Point], spans: Collection[_Span], gap: float = _CLEARANCE) -> bool:
    """Whether the rectangle of each stretch keeps a gap from all the boxes."""
    for (x, y), (u, v) in pairwise(points):
        left, right = (x - gap, u + gap) if x < u else (u - gap, x + gap)
        top, bottom = (y - gap, v + gap) if y < v else (v - gap, y + gap)
        for span in spans:
            if span[0] < right and left < span[2] and span[1] < bottom and top < span[3]:
                return False
    return True


def _is_curve_free(start: Point, end: Point, spans: Collection[_Span]) -> bool:
    if not spans:
        return True
    reach, (x, y), (u, v) = curve_reach(start, end), start, end
    points = []
    for t in (step / _CURVE_STEPS for step in range(_CURVE_STEPS + 1)):
        share, bulge = t * t * (3 - 2 * t), 3 * reach * t * (1 - t) * (1 - 2 * t)
        points.append((x + share * (u - x) + bulge, y + share * (v - y)))
    return _is_free(points, spans)


def _lanes(first: Point, last: Point, spans: Collection[_Span]) -> Iterator[Corners]:
    """The ways from one point to the other along a single level, in each gap between the boxes."""
    left, _, right, _ = _span_of((first, last))
    crossed = [
        (s.top, s.bottom)
        for s in spans
        if s.left < right + _CLEARANCE and left - _CLEARANCE < s.right
    ]
    above = -math.inf
    for top, bottom in [*sorted(crossed), (math.inf, math.inf)]:
        if top - above > 2 * _CLEARANCE:
            low, high = above + _STANDOFF, top - _STANDOFF
            levels = [min(max(y, low), high) for y in (first[1], last[1])]
            for level in [(above + top) / 2] if high - low < 2 * _STANDOFF else levels:
                yield first, (first[0], level), (last[0], level), last
        above = max(above, bottom)


def _shortest(first: Point, last: Point, spans: Sequence[_Span]) -> list[Point] | None:
    """A* over the lines that run beside the boxes, where a bend costs as much as a stretch."""
    if not _is_free((first, first), spans) or not _is_free((last, last), spans):
        return None
    xs = sorted({first[0], last[0], *(x for s in spans for x in _beside(s.left, s.right))})
    ys = sorted({first[1], last[1], *(y for s in spans for y in _beside(s.top, s.bottom))})
    on_row = [[s for s in spans if s.top - _CLEARANCE < y < s.bottom + _CLEARANCE] for y in ys]
    on_column = [[s for s in spans if s.left - _CLEARANCE < x < s.right + _CLEARANCE] for x in xs]
    origin = xs.index(first[0]), ys.index(first[1]), 1, 0
    queue: list[tuple[float, float, _Visit, _Visit]] = [(0.0, 0.0, origin, origin)]
    came_from: dict[tuple[int, int], tuple[int, int]] = {}
    while queue:
        _, cost, state, before = heapq.heappop(queue)
        column, row, *heading = state
        if (column, row) in came_from:
            continue
        came_from[column, row] = before[:2]
        here = xs[column], ys[row]
        if here == last:
            way = [(column, row)]
            while way[-1] != origin[:2]:
                way.append(came_from[way[-1]])
            return [(xs[column], ys[row]) for column, row in reversed(way)]
        for across, down in ((1, 0), (-1, 0), (0, 1), (0, -1)):
            onward = column + across, row + down
            if onward in came_from or not (0 <= onward[0] < len(xs) and 0 <= onward[1] < len(ys)):
                continue
            there = xs[onward[0]], ys[onward[1]]
            if _is_free((here, there), on_row[row] if across else on_column[column]):
                spent = cost + math.dist(here, there) + _BEND_COST * ([across, down] != heading)
                rest = abs(last[0] - there[0]) + abs(last[1] - there[1])
                heapq.heappush(queue, (spent + rest, spent, (*onward, across, down), state))
    return None


def _beside(low: float, high: float) -> tuple[float, float]:
    return low - _STANDOFF, high + _STANDOFF


def _tidied(points: Sequence[Point]) -> Corners:
    """The ends, and those points at which the way bends."""
    kept = [points[0]]
    for point, after in pairwise(points[1:]):
        if not (kept[-1][0] == point[0] == after[0] or kept[-1][1] == point[1] == after[1]):
            kept.append(point)
    return (*kept, points[-1])


def _cost(corners: Corners) -> float:
    return sum(math.dist(*pair) + _BEND_COST for pair in pairwise(corners))


def _runs_along(one: _Span, other: _Span) -> bool:
    """Whether two stretches are parallel, and too close to tell apart."""
    if one.left == one.right and other.left == other.right:
        is_beside = one.top < other.bottom and other.top < one.bottom
        return is_beside and abs(one.left - other.left) < _LANE_WIDTH
    is_level = one.top == one.bottom and other.top == other.bottom
    is_beside = one.left < other.right and other.left < one.right
    return is_level and is_beside and abs(one.top - other.top) < _LANE_WIDTH
