"""Pictures are cropped, padded and normalised as Pillow and transformers do it."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageOps

from gradloom.core.base.errors import DataError
from gradloom.core.data import load_source, propose, read_table, starter_document
from gradloom.core.data.encoders.pretrained import image_preprocessing
from gradloom.core.data.new_rows import read_new_rows
from gradloom.core.document.document import Document
from gradloom.core.document.images import ImageTransform
from gradloom.core.document.sources import FileData, ReadOptions
from gradloom.core.formats.document_file import load_document, save_document

MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
SIZES = [(40, 61), (67, 33), (9, 14), (24, 24), (300, 410), (50, 57)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Noise in two classes. Every other photo is stored on its side."""
    root, rng = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    for number, size in enumerate(SIZES):
        (root / "ab"[number // 3]).mkdir(exist_ok=True)
        exif = Image.Exif()
        exif[0x0112] = 6 if number % 2 else 1
        noise = Image.fromarray(rng.integers(0, 256, (*size, 3), np.uint8))
        noise.save(root / "ab"[number // 3] / f"{number}.jpg", exif=exif)
    return root


def upright(folder):
    for path in sorted(folder.glob("*/*.jpg")):
        with Image.open(path) as image:
            yield ImageOps.exif_transpose(image)


def pixels(origin, shape, transform):
    reading = ReadOptions(image_shape=shape, image_transform=transform)
    return read_table(origin, reading).columns[0].values.transpose(0, 2, 3, 1)


def fed(document, folder, tmp_path):
    """What the Input gets for the folder, once the document has been saved and opened."""
    save_document(document, tmp_path / "model.json")
    document = load_document(tmp_path / "model.json")
    node = document.graph.of_type("Input")[0].id
    return read_new_rows(document, [node], folder, ReadOptions()).arrays[node]


@pytest.mark.parametrize(
    ("name", "options", "transform"),
    [
        ("ViT", {"size": {"height": 24, "width": 24}}, ImageTransform("stretch")),
        (
            "Bit",
            {"size": {"shortest_edge": 28}, "crop_size": {"height": 24, "width": 24}},
            ImageTransform("crop", 28, "bicubic"),
        ),
        (
            "ConvNext",
            {"size": {"shortest_edge": 24}, "crop_pct": 0.875, "resample": 3},
            ImageTransform("crop", 27, "bicubic"),
        ),
    ],
)
def test_a_model_without_data_reads_as_its_processor(folder, tmp_path, name, options, transform):
    processor = getattr(pytest.importorskip("transformers"), f"{name}ImageProcessorPil")
    process = processor(**options, image_mean=MEAN, image_std=DEVIATION)
    document = Document()
    document.graph.add_node("Input", "pixels", {"shape": ("batch", 3, 24, 24)})
    transform = replace(transform, is_exact=True, mean=MEAN, deviation=DEVIATION)
    document.preprocessing = image_preprocessing((3, 24, 24), transform, ["crane", "x", "crane"])
    assert document.preprocessing.labels == ("crane", "x", "crane (2)")
    expected = process(list(upright(folder)))["pixel_values"]
    np.testing.assert_allclose(fed(document, folder, tmp_path), expected, atol=1e-6)


@pytest.mark.parametrize(("spare", "down", "even"), [(1, 0, 0), (3, 1, 2), (4, 2, 2), (5, 2, 2)])
def test_a_crop_can_round_its_offset_to_even(tmp_path, spare, down, even):
    Image.fromarray(np.tile(np.arange(4 + spare, dtype=np.uint8), (4, 1))).save(tmp_path / "a.png")
    for rounds, first in ((False, down), (True, even)):
        assert pixels(tmp_path, (1, 4, 4), ImageTransform(rounds_offset=rounds)).min() == first


def test_padding_keeps_the_whole_picture_in_the_middle(folder):
    padded = pixels(folder, (3, 20, 30), ImageTransform("pad", is_exact=True))
    for found, image in zip(padded, upright(folder), strict=True):
        whole, expected = (
            ImageOps.contain(image, (30, 20), Image.BILINEAR),
            Image.new("RGB", (30, 20)),
        )
        expected.paste(whole, ((30 - whole.width) // 2, (20 - whole.height) // 2))
        np.testing.assert_array_equal(found, expected)


def test_the_quick_decoding_of_a_large_photo_is_near_the_exact_one(tmp_path):
    blots = np.random.default_rng(0).integers(0, 256, (30, 40, 3), np.uint8)
    Image.fromarray(blots).resize((803, 601), Image.BICUBIC).save(tmp_path / "a.jpg", quality=95)
    quick, exact = (
        pixels(tmp_path, (3, 32, 32), ImageTransform(is_exact=x)) for x in (False, True)
    )
    assert np.abs(quick - exact.astype(int)).mean() < 4


def test_a_sliver_is_cropped_without_being_blown_up(tmp_path):
    line = np.zeros((1, 60_000), np.uint8)
    line[:, 29_990:30_010] = 200
    Image.fromarray(line).save(tmp_path / "a.png")
    assert (pixels(tmp_path, (1, 500, 500), ImageTransform()) == 200).all()


def test_a_new_source_crops_and_one_with_only_a_shape_stretches(folder):
    proposed = propose(read_table(folder), FileData(folder)).source
    assert proposed.reading.image_transform == ImageTransform("crop")
    expected = [image.resize((24, 20), Image.BILINEAR) for image in upright(folder)]
    np.testing.assert_array_equal(pixels(folder, (3, 20, 24), None)[0], expected[0])


def test_a_crop_that_loses_much_is_noted(folder):
    reading = ReadOptions(image_shape=(3, 8, 40), image_transform=ImageTransform())
    assert "set the fit to pad" in read_table(folder, reading).notes[0]
    assert not read_table(folder).notes


@pytest.mark.parametrize("fit", ["crop", "pad", "stretch"])
@pytest.mark.parametrize("figures", [{}, {"mean": MEAN, "deviation": DEVIATION}])
def test_predicting_reads_as_training_did(folder, tmp_path, fit, figures):
    reading = ReadOptions(image_shape=(3, 8, 8), image_transform=ImageTransform(fit, **figures))
    dataset = load_source(source := FileData(folder, reading=reading))
    document, trained = starter_document(source, dataset.summary), dataset.features[:]
    np.testing.assert_array_equal(fed(document, folder, tmp_path)[:], trained)
    assert load_document(tmp_path / "model.json").data_source.reading == reading
    if figures:
        shares = pixels(folder, (3, 8, 8), reading.image_transform) / 255
        np.testing.assert_allclose(
            trained.transpose(0, 2, 3, 1), (shares - MEAN) / DEVIATION, atol=1e-6
        )
    pinned = dataset.preprocessing.features[0].pinned_options(ReadOptions())
    again = load_source(FileData(folder, reading=pinned), replace(document.training, seed=5))
    np.testing.assert_allclose(again.features[:], trained, atol=1e-6)


@pytest.mark.parametrize(
    "fields", [{"short_side": 0}, {"mean": MEAN}, {"mean": (0.5,), "deviation": (0.0,)}]
)
def test_impossible_transforms_are_refused(fields):
    with pytest.raises(DataError):
        ImageTransform(**fields)
