"""Saves or prints the samples of a VAE or a GAN."""

import sys
from functools import partial
from pathlib import Path

from gradloom.app.cli.failures import UsageError
from gradloom.app.cli.output import print_json, say, warn
from gradloom.core.base.formatting import counted
from gradloom.core.base.limits import require_memory
from gradloom.core.base.seeds import new_seed
from gradloom.core.document.document import Document
from gradloom.core.document.sources import files_of
from gradloom.core.formats.output_file import OutputFile
from gradloom.core.formats.spreadsheet import csv_text
from gradloom.core.previews.samples.files import samples_file, samples_objection
from gradloom.core.previews.samples.forms import as_columns, as_numbers
from gradloom.core.previews.samples.records import SUFFIXES
from gradloom.core.training.sampling.sampler import DEFAULT_COUNT, UNTRAINED, Sampler

_BYTES_A_PRINTED_NUMBER = 128


def give_samples(
    document: Document,
    file: str,
    count: int | None,
    seed: int | None,
    output: OutputFile | None,
    device: str | None,
    as_json: bool,
) -> None:
    """Draws samples and saves them.

    Without an `output` they are printed, as CSV or within the JSON.
    """
    inputs: list[str | Path] = [file, *files_of(document.data_source)]
    if output is not None:
        if (suffix := output.path.suffix.lower()) not in SUFFIXES:
            raise UsageError(f"End the name '{output.path}' in .npy, .png or .csv.")
        # A table has no mark, and is judged once the new one is known.
        output.check((lambda _: None) if suffix == ".csv" else samples_objection, inputs)
    count, seed = DEFAULT_COUNT if count is None else count, new_seed() if seed is None else seed
    sampler = Sampler(document, device=device)
    samples, warnings = sampler.draw(count, seed), [UNTRAINED] * sampler.is_untrained
    if output is not None:
        data = samples_file(samples, suffix)
        output.check(partial(samples_objection, new=data))
        output.write(data)
        say(f"Saved {counted(count, 'sample')} in '{output.path}', with seed {seed}.")
    else:
        require_memory(_BYTES_A_PRINTED_NUMBER * samples.values.size, "Printing the samples")
    for warning in warnings:
        warn(warning)
    if as_json:
        array = as_numbers(samples)
        facts = {"kind": sampler.model.kind, "count": count, "seed": seed, "shape": array.shape}
        given = {"samples": array.tolist()} if output is None else {"file": str(output.path)}
        print_json(facts | given | {"warnings": warnings})
    elif output is None:
        sys.stdout.write(csv_text(as_columns(samples)))
