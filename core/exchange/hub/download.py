"""Brings a model from the Hub into its cache: JSON, vocabularies and safetensors, and no more."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gradloom.core.base.errors import FileError
from gradloom.core.exchange.hub.config import Config
from gradloom.core.exchange.hub.families import family_of
from gradloom.core.exchange.hub.families.family import labels_of
from gradloom.core.exchange.hub.names import CONFIG, PREPROCESSOR, SHARD_INDEX, WEIGHTS
from gradloom.core.exchange.hub.repository import OfflineError, Repository
from gradloom.core.exchange.hub.sentences import fetch_modules
from gradloom.core.exchange.hub.state_dict import NO_PICKLES, shard_names
from gradloom.core.exchange.hub.tokenizer_files import fetch_tokenizer

IMAGENET_LABELS = "microsoft/resnet-50"
"""The repository whose config names ImageNet's classes. timm's repositories do not."""


@dataclass(frozen=True)
class WeightFiles:
    """The weight files of a model, and how many of their bytes are not in the cache."""

    files: list[str]
    size: int


def needed_for(name: str) -> WeightFiles:
    """Fetch the JSON files, so that a model which cannot be drawn costs no large download."""
    repository = Repository(name)
    if (config := repository.small_file(CONFIG)) is None:
        raise FileError(f"The Hugging Face Hub has no model of this name with a {CONFIG}.")
    family = family_of(Config.read(config))
    files = _weight_names(repository)
    sizes = [repository.missing_bytes(file) for file in files]
    if None in sizes:
        raise FileError(f"Its file '{files[sizes.index(None)]}' is missing.")
    try:
        if family.has_processor:
            repository.small_file(PREPROCESSOR)
        if family.text is not None:
            fetch_tokenizer(family.text, repository.small_file)
            if not (family.labels or family.text.continues_text):
                fetch_modules(repository.small_file)
    except OfflineError:
        if any(sizes):
            raise
    if family.lacks_imagenet_labels:
        with suppress(FileError):  # the classes are then numbered, with a note
            Repository(IMAGENET_LABELS).small_file(CONFIG)
    return WeightFiles(files, sum(filter(None, sizes)))


def downloaded(name: str) -> Path:
    """The model's folder in the cache, after downloading what it lacks."""
    repository, needed = Repository(name), needed_for(name)
    if not all(map(repository.cached, needed.files)):
        repository.download(needed.files, needed.size)
        needed_for(name)  # the weights may be of a later revision than the cached config
    config = repository.cached(CONFIG)
    assert config is not None
    return config.parent


def imagenet_labels() -> tuple[str, ...]:
    """The names of ImageNet's classes, if they are in the cache."""
    config = Repository(IMAGENET_LABELS).cached(CONFIG)
    try:
        return () if config is None else labels_of(Config.read(config))
    except FileError:
        return ()


def _weight_names(repository: Repository) -> list[str]:
    if repository.cached(SHARD_INDEX) is None and repository.missing_bytes(WEIGHTS) is not None:
        return [WEIGHTS]
    if index := repository.small_file(SHARD_INDEX):
        return shard_names(index)
    if any(
        repository.missing_bytes(pickle) is not None
        for pickle in ("pytorch_model.bin", "pytorch_model.bin.index.json")
    ):
        raise FileError(
            f"Its weights are only in a pickle, 'pytorch_model.bin'. {NO_PICKLES} "
            "Choose a model that has safetensors."
        )
    raise FileError(f"It has no {WEIGHTS}, which is the only kind of weights that is downloaded.")
