"""Times whole calls of `fit` on thirteen kinds of model, beside PyTorch.

Both sides start from the same weights and data. Once their losses agree they take turns, and each
figure is the median over the rounds. Gradloom's time includes its planning, checks and verdict.
"""

import argparse
import statistics
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace

from benchmarks.contenders import GRADLOOM, PEERS
from benchmarks.race import Entry, prepared_race, product_rate
from benchmarks.tables import print_table
from benchmarks.workloads import FULL_RESNET, ODD_ZOO, SMALL_CLASSIFIER, ZOO, Workload

_AGAIN = replace(SMALL_CLASSIFIER, name="3-12-12-5-again", is_repeated=True)
_APART = {workload.name: workload for workload in (SMALL_CLASSIFIER, _AGAIN, FULL_RESNET)}
"""These show a call's fixed costs and its memory, and count in no mean."""


def run_race(workload: Workload, options: argparse.Namespace) -> list[Entry]:
    print(f"Timing {workload.name}", file=sys.stderr)
    entries = [Entry(c, workload) for c in (GRADLOOM, *(PEERS[name] for name in options.peers))]
    with prepared_race(entries, options.device, options.seconds) as race:
        race.run(1 if workload is FULL_RESNET else options.rounds)
        if workload not in (FULL_RESNET, _AGAIN):
            race.time_edits()
    return entries


def report(
    caption: str,
    races: Sequence[Sequence[Entry]],
    figure: Callable[[Entry], float],
    floor: Callable[[Workload], float] | None = None,
) -> None:
    """A table of one figure, and how many times smaller ours is than the first peer's."""
    rows, ratios = [], []
    for entries in races:
        ours, peer, *_ = entries
        if not figure(ours):
            continue
        ratio = float("nan") if peer.failure else figure(peer) / figure(ours)
        ratios += [ratio] * (ours.workload.name not in _APART)
        cells = ["–" if entry.failure else f"{figure(entry):,.4g}" for entry in entries]
        above = [f"{figure(ours) / floor(ours.workload):.1f}"] if floor else []
        rows.append([ours.workload.name, *cells, f"{ratio:.2f}x", *above])
    titles = ["Model", *(entry.contender.title for entry in races[0]), "Ahead by"]
    print_table(caption, titles + ["Times the floor"] * bool(floor), rows)
    if ratios:
        print(
            f"\nGeometric mean {statistics.geometric_mean(ratios):.2f}x, worst {min(ratios):.2f}x"
        )


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.zoo", description=__doc__)
    add, known = parser.add_argument, ", ".join(ZOO | _APART)
    add("models", nargs="*", help=f"some of {known}; by default all")
    add("--odd", action="store_true", help="other sizes, which fill no vector and no tile")
    add("--peers", nargs="+", choices=["eager", "compile"], help="compile is a default on cuda")
    add("--device", choices=["cpu", "cuda"], default="cpu")
    add("--rounds", type=int, default=3)
    add("--seconds", type=float, default=1.0, help="how long a call should last")
    options = parser.parse_args()
    if unknown := set(options.models) - (ZOO | _APART).keys():
        parser.error(f"there is no model {min(unknown)!r}; there are {known}")
    if options.rounds < 1 or options.seconds <= 0:
        parser.error("--rounds and --seconds must be above 0")
    options.peers = options.peers or ["eager", *["compile"] * (options.device == "cuda")]
    return options


def main() -> None:
    options = _options()
    known = ODD_ZOO if options.odd else ZOO
    names = options.models or (known if options.odd else known | _APART)
    races = [run_race((known | _APART)[name], options) for name in names]
    rate = product_rate(options.device, options.seconds / 2)
    report(
        f"Milliseconds a step on {options.device}. The floor is the step's plain products at "
        f"{2 * rate / 1e9:,.0f} GFLOP/s, the best seen here.",
        races,
        lambda entry: entry.median * 1e3,
        lambda workload: workload.multiply_adds() / rate * 1e3,
    )
    report("Milliseconds from an edit to the tenth step.", races, lambda e: e.edit_seconds * 1e3)
    report("Peak host memory of the whole process, MB.", races, lambda e: e.peak_bytes / 2**20)


if __name__ == "__main__":
    main()
