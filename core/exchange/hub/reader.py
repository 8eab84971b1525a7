"""Reads a pretrained model's folder as a document."""

from pathlib import Path

from gradloom.core.base.errors import DataError, FileError, listed
from gradloom.core.data.encoders.pretrained import image_preprocessing
from gradloom.core.document.document import Document
from gradloom.core.exchange.hub.blocks import Block
from gradloom.core.exchange.hub.config import Config
from gradloom.core.exchange.hub.families import family_of
from gradloom.core.exchange.hub.families.family import Family
from gradloom.core.exchange.hub.images import ImageProcessing
from gradloom.core.exchange.hub.names import CONFIG, PREPROCESSOR
from gradloom.core.exchange.hub.state_dict import StateDict, read_tensors, weight_files
from gradloom.core.exchange.hub.texts import add_text
from gradloom.core.exchange.outcomes import Imported


def read_folder(folder: Path) -> Imported:
    """It uses no network."""
    family = family_of(config := Config.read(folder / CONFIG))
    pictures = _pictures(family, folder / PREPROCESSOR)
    state = StateDict(read_tensors(weight_files(folder)), family.prefix)
    document = Document()
    family.draw(Block(document, state, document.graph))
    labels = _labels(family) if _chooses_a_class(config, family) else ()
    if family.text is not None:
        add_text(document, folder, family, () if family.labels_each_token else labels)
    if pictures is not None and pictures.shape[0] in (1, 3):
        document.preprocessing = image_preprocessing(*pictures, labels)
    elif labels:
        document.set_settings(document.graph.of_type("Output")[0].id, {"labels": labels})
    if unused := state.unused(family.ignored):
        family.notes.append(f"Its {CONFIG} has no use for the tensors {listed(unused, 3)}.")
    return Imported(document, family.notes)


def _pictures(family: Family, path: Path) -> ImageProcessing | None:
    processor = Config.read(path) if family.has_processor and path.exists() else None
    try:
        pictures = family.pictures(processor)
    except (FileError, DataError) as error:
        family.notes.append(f"{error} So the graph does not know how to prepare pictures.")
        return None
    if family.has_processor and processor is None:
        family.notes.append(
            f"It has no {PREPROCESSOR}, so pictures are resized and normalised as is usual for "
            "its family."
        )
    return pictures


def _chooses_a_class(config: Config, family: Family) -> bool:
    """False for a head whose outputs are numbers, or each a yes or no: no softmax suits those."""
    are_apart = config.text("problem_type", "") in ("regression", "multi_label_classification")
    if are_apart and len(family.labels) > 1:
        family.notes.append(
            "It does not choose one class, so it predicts a score for each of "
            f"{listed(family.labels, 20)}, in that order."
        )
    return len(family.labels) > 1 and not are_apart


def _labels(family: Family) -> tuple[str, ...]:
    if not family.lacks_imagenet_labels:
        return family.labels
    from gradloom.core.exchange.hub.download import IMAGENET_LABELS, imagenet_labels

    if len(labels := imagenet_labels()) == len(family.labels):
        return labels
    family.notes.append(
        f"Its {CONFIG} does not name its classes, so they are numbered. ImageNet's names come "
        f"from the config of {IMAGENET_LABELS}, which opening a timm model by its name downloads."
    )
    return family.labels
