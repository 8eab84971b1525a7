"""The preprocessing of a pretrained model, which was fitted to no data of the user's."""

from collections import Counter
from collections.abc import Iterator, Sequence

from gradloom.core.data.encoders.encoder import Encoder
from gradloom.core.data.encoders.one_hot import OneHotEncoder
from gradloom.core.data.encoders.standardizer import Standardizer
from gradloom.core.data.readers.arrays.columns import IMAGE, LABEL
from gradloom.core.document.images import ImageShape, ImageTransform
from gradloom.core.document.preprocessing import Preprocessing
from gradloom.core.tasks import CLASSIFICATION, RECONSTRUCTION


def image_preprocessing(
    shape: ImageShape, transform: ImageTransform, labels: Sequence[str] = ()
) -> Preprocessing:
    """For a model that takes such pictures, and scores these classes if it has any."""
    return stated_preprocessing(Standardizer.stated(IMAGE, shape, transform), labels)


def stated_preprocessing(feature: Encoder, labels: Sequence[str] = ()) -> Preprocessing:
    """For a model that takes one column, and scores these classes if it has any."""
    features = (feature,)
    if not labels:
        return Preprocessing(RECONSTRUCTION.name, features)
    classes = OneHotEncoder(LABEL, tuple(_numbered(labels)), (1,) * len(labels))
    return Preprocessing(CLASSIFICATION.name, features, (classes,))


def _numbered(labels: Sequence[str]) -> Iterator[str]:
    """Each label once. ImageNet has 'crane' for the bird and for the machine."""
    seen = Counter[str]()
    for label in labels:
        seen[label] += 1
        yield label if seen[label] == 1 else f"{label} ({seen[label]})"
