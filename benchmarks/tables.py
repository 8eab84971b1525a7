"""Prints the benchmarks' figures as Markdown tables."""

from collections.abc import Sequence


def print_table(caption: str, titles: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    print(f"\n{caption}\n")
    for row in (titles, ["---"] * len(titles), *rows):
        print(f"| {' | '.join(row)} |", flush=True)
