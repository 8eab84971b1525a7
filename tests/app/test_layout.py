"""Automatic layout, which needs no window."""

from itertools import combinations, pairwise
from random import Random

import pytest

from gradloom.core.layout.arrange import extent, flow
from gradloom.core.layout.boxes import Box, Piece, bounds, framed, holders
from gradloom.core.layout.frames import LayoutRequest, tidy


def boxes_of(placed, sizes):
    return {block: Box(*corner, *sizes[block]) for block, corner in placed.items()}


def apart(boxes):
    return not any(a.overlaps(b) for a, b in combinations(boxes, 2))


@pytest.mark.parametrize("reduces_crossings", [True, False])
@pytest.mark.parametrize("seed", range(12))
def test_blocks_of_any_size_lie_apart_and_read_like_text(seed, reduces_crossings):
    random = Random(seed)
    count, reach = random.choice([1, 8, 40, 250]), random.choice([1, 3, 300])
    sizes = {n: (random.choice([148, 148, 500]), random.randint(72, 400)) for n in range(count)}
    targets = random.choices(range(1, count), k=int(1.3 * count)) if count > 1 else []
    edges = {(random.randrange(max(0, n - reach), n), n) for n in targets}
    boxes = boxes_of(flow(sizes, edges, reduces_crossings=reduces_crossings), sizes)
    assert boxes.keys() == sizes.keys()
    assert apart(boxes.values())
    for source, target in edges:
        assert boxes[source].right < boxes[target].x or boxes[source].bottom < boxes[target].y


@pytest.mark.parametrize("count", [5, 12, 2000])
@pytest.mark.parametrize("is_chain", [True, False])
def test_chains_and_loose_nodes_take_the_shape_of_a_window(count, is_chain):
    sizes = dict.fromkeys(range(count), (148, 72))
    placed = flow(sizes, [(n, n + 1) for n in range(count - 1) if is_chain])
    width, height = extent(placed, sizes)
    assert height == 72 if count == 5 and is_chain else 1 < width / height < 4


@pytest.mark.parametrize("layers", [6, 12, 24])
def test_layers_that_all_read_one_mask_wrap_into_level_rows(layers):
    path = [0, *range(3, layers + 5)]
    edges = [*pairwise(path), (1, 2), *((2, layer) for layer in path[2:-1])]
    sizes = dict.fromkeys(range(layers + 5), (148, 160))
    placed = flow(sizes, edges)
    width, height = extent(placed, sizes)
    assert min(970 / width, 790 / height) > 0.65  # the canvas of a window of 1600 by 1000
    for (x, y), (u, v) in pairwise(placed[block] for block in path):
        assert (u > x and v == y) or (u == 0 and v > y)


def test_residual_blocks_are_not_broken_across_rows():
    edges = [*pairwise(range(41)), *((start, start + 4) for start in range(0, 40, 5))]
    placed = flow(dict.fromkeys(range(41), (148, 160)), edges)
    assert len({y for _, y in placed.values()}) > 2
    assert all(placed[start + 1][1] == placed[start + 4][1] for start in range(0, 40, 5))


def test_crossed_wires_are_untangled():
    placed = flow(dict.fromkeys(range(5), (148, 72)), [(0, 3), (1, 2), (2, 4), (3, 4)])
    assert (placed[0][1] < placed[1][1]) == (placed[3][1] < placed[2][1])


@pytest.mark.parametrize("seed", range(25))
def test_frames_keep_what_they_hold_and_take_in_nothing_else(seed):
    random = Random(seed)
    nodes = [Piece("node", n) for n in range(24)]
    locations = random.sample(range(24), 24)
    boxes = {
        n: Box(s % 6 * 400, s // 6 * 400, 148, 72) for n, s in zip(nodes, locations, strict=True)
    }
    boxes[Piece("frame", 0)] = inner = framed(Box(0, 0, 548, 472))
    boxes[Piece("frame", 1)] = framed(bounds([inner, Box(800, 0, 148, 72)]))
    boxes[Piece("frame", 2)] = framed(Box(1200, 800, 948, 72))
    boxes[Piece("frame", 3)] = Box(3000, 0, 200, 100)
    boxes[Piece("note", 4)] = Box(200, 200, 100, 50)
    edges = {(nodes[random.randrange(n)], nodes[n]) for n in range(1, 24) for _ in range(2)}
    chosen = random.sample(list(boxes), random.choice([2, 6, len(boxes)]))
    tidied = tidy(LayoutRequest(boxes, edges, chosen))
    after = boxes | tidied
    assert set(chosen) <= tidied.keys()
    assert holders(after) == holders(boxes)
    assert apart(box for piece, box in after.items() if piece.kind != "frame")
    for piece, frame in holders(after).items():
        assert bounds([after[piece], after[frame]]) == after[frame]
