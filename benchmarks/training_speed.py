"""Times whole training steps through the public `fit`, beside PyTorch and JAX.

All start from the same weights and data, shuffle every epoch and keep each step's loss. Once their
losses agree they take turns, and each figure is the median over the rounds. Gradloom's time
includes its planning and checks; the peers' leaves out their compiling.
"""

import argparse
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace

from benchmarks.contenders import GRADLOOM, PEERS
from benchmarks.race import Entry, prepared_race, product_rate
from benchmarks.starts import EXAMPLES, start_rows
from benchmarks.tables import print_table
from benchmarks.workloads import ODD_WORKLOADS, WORKLOADS, Workload, deepened

_SCALE = 10


def compare(workloads: Sequence[Workload], options: argparse.Namespace) -> None:
    contenders = [GRADLOOM, *(PEERS[name] for name in options.peers)]
    rate = product_rate(options.device, options.seconds)
    races = [[Entry(contender, workload) for contender in contenders] for workload in workloads]
    for entries in races:
        print(f"Timing {entries[0].workload.name}", file=sys.stderr)
        with prepared_race(entries, options.device, options.seconds) as race:
            with _busy_core() if options.busy else nullcontext():
                race.run(options.rounds)
            race.time_edits()

    def rows(figure: Callable[[Entry], str]) -> list[list[str]]:
        return [
            [entries[0].workload.name, *("–" if e.failure else figure(e) for e in entries)]
            for entries in races
        ]

    titles = ["Workload", *(contender.title for contender in contenders)]
    times = rows(lambda e: _microseconds(e.median))
    print_table(
        f"Microseconds a step on {options.device}{', with one core kept busy' * options.busy}. "
        f"The floor is the step's products at {2 * rate / 1e9:,.0f} GFLOP/s, the best seen here.",
        [*titles, "Over the fastest peer", "Floor", "Times the floor"],
        [row + _verdict(entries, rate) for row, entries in zip(times, races, strict=True)],
    )
    cached = " After its first run, torch.compile finds the edit in its disk cache."
    print_table(
        f"Milliseconds from an edit to the tenth step.{cached * ('compile' in options.peers)}",
        titles,
        rows(lambda e: f"{e.edit_seconds * 1e3:,.0f}"),
    )
    print_table("Peak host memory of the whole process, MB.", titles, rows(_megabytes))


def scale(workloads: Sequence[Workload], options: argparse.Namespace) -> None:
    rows = []
    for workload in workloads:
        fewer = replace(workload, batches=max(workload.batches // _SCALE, 4))
        variants = {
            "as it is": workload,
            f"{_SCALE}x batch": replace(fewer, batch_size=_SCALE * workload.batch_size),
            f"{_SCALE}x depth": deepened(workload.name, options.odd, _SCALE),
        }
        entries = [Entry(GRADLOOM, variant) for variant in variants.values()]
        with prepared_race(entries, options.device, options.seconds) as race:
            race.run(options.rounds)
        for title, entry in zip(variants, entries, strict=True):
            work = entry.workload.multiply_adds() / workload.multiply_adds()
            ratios = (f"{ratio:.1f}x" for ratio in (entry.median / entries[0].median, work))
            figures = _microseconds(entry.median), *ratios, _megabytes(entry)
            rows.append([workload.name, title, *figures])
    titles = "Workload", "Size", "µs a step", "Time", "Multiply-adds", "Peak memory, MB"
    print_table(f"Gradloom's growth on {options.device}.", titles, rows)


def _verdict(entries: Sequence[Entry], rate: float) -> list[str]:
    ours, *peers = (entry for entry in entries if not entry.failure)
    ratio = f"{min(peer.median for peer in peers) / ours.median:.2f}x" if peers else "–"
    floor = ours.workload.multiply_adds() / rate
    return [ratio, _microseconds(floor), f"{ours.median / floor:.2f}"]


def _microseconds(seconds: float) -> str:
    return f"{seconds * 1e6:,.{1 if seconds < 1e-4 else 0}f}"


def _megabytes(entry: Entry) -> str:
    return f"{entry.peak_bytes / 2**20:,.0f}"


@contextmanager
def _busy_core() -> Iterator[None]:
    spin = f"import os\nwhile os.getppid() == {os.getpid()} or os.name == 'nt': sum(range(10**6))"
    with subprocess.Popen([sys.executable, "-c", spin]) as spinner:
        try:
            yield
        finally:
            spinner.kill()


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.training_speed", description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", help=f"some of {', '.join(WORKLOADS)}; by default all")
    add("--odd", action="store_true", help="100 units, 3 and 24 channels, batches of 50")
    add("--peers", nargs="*", choices=list(PEERS), default=list(PEERS), help="by default all")
    add("--device", choices=["cpu", "cuda"], default="cpu")
    add("--rounds", type=int, default=5)
    add("--seconds", type=float, default=0.8, help="how long a sample should last")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--busy", action="store_true", help="keep one core busy meanwhile")
    mode("--scaling", action="store_true", help="ten times the batch, and ten times the depth")
    mode("--starts", nargs="*", metavar="EXAMPLE", help="from a new process to the first step")
    options = parser.parse_args()
    if unknown := set(options.workloads) - WORKLOADS.keys():
        parser.error(f"there is no workload {min(unknown)!r}; there are {', '.join(WORKLOADS)}")
    if options.rounds < 1 or options.seconds <= 0:
        parser.error("--rounds and --seconds must be above 0")
    return options


def main() -> None:
    options = _options()
    if options.starts is not None:
        titles = "Start", "To the first step", "Longest silence"
        rows = start_rows(options.starts or EXAMPLES, options.device, options.rounds)
        print_table("Seconds for `gradloom train example:NAME`.", titles, rows)
        return
    known = ODD_WORKLOADS if options.odd else WORKLOADS
    workloads = [known[name] for name in options.workloads or known]
    (scale if options.scaling else compare)(workloads, options)


if __name__ == "__main__":
    main()
