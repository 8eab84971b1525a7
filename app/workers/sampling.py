"""The questions behind the Samples panel. They run in the engine worker."""

from gradloom.app.workers.live_model import LiveModel
from gradloom.core.previews.samples.records import SampleSheet


def shown_samples(model: LiveModel, count: int | None, seed: int) -> SampleSheet:
    from gradloom.core.previews.samples.sheet import sample_sheet

    return sample_sheet(model.document, model.dataset, count, seed)


def saved_samples(model: LiveModel, count: int, seed: int, suffix: str) -> bytes:
    """The contents of the file that `gradloom generate` would write."""
    from gradloom.core.previews.samples.files import samples_file
    from gradloom.core.training.sampling.extraction import TrainingData
    from gradloom.core.training.sampling.sampler import Sampler

    sampler = Sampler(model.document, TrainingData.of(model.dataset, model.document.graph))
    return samples_file(sampler.draw(count, seed), suffix)
