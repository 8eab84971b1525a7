import io
import shutil
import struct
import zlib
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from gradloom.core.base import limits
from gradloom.core.base.errors import DataError, GradloomError
from gradloom.core.data import read_table
from gradloom.core.data.readers.media.medium import PICTURES
from gradloom.core.document.sources import ReadOptions

RAMP = np.linspace(0, 255, 48).astype(np.uint8).reshape(6, 8)
COLOUR = np.stack([RAMP, 255 - RAMP, RAMP // 2], axis=-1)


def save(path, image=RAMP, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(path, **options)
    return path


def read(path, kinds=None, only=None, **reading):
    return read_table(path, ReadOptions(**reading), kinds, only)


def labels(table):
    column = table.find("label")
    return [column.labels[place] if place >= 0 else None for place in column.values]


@pytest.fixture
def folder(tmp_path):
    def make(*names):
        for name in names:
            save(tmp_path / name)
        return tmp_path

    return make


def test_subfolders_are_classes_in_natural_order(tmp_path):
    names = ["c2/2.png", "c2/10.PNG", "c2/deep/er/1.bmp", "c10/1.gif"]
    for shade, name in enumerate(names):
        save(tmp_path / name, np.full((6, 8), shade, np.uint8))
    table = read(tmp_path)
    assert list(table.row_names) == names
    assert labels(table) == ["c2", "c2", "c2", "c10"]
    assert table.find("image").values[:, 0, 0, 0].tolist() == [0, 1, 2, 3]
    assert (table.suggested_target, table.reading.image_shape) == ("label", (1, 6, 8))
    assert (table.parts, list(table.notes)) == ({}, [])


@pytest.mark.parametrize(
    ("names", "classes", "parts"),
    [
        ("wrap/a wrap/b", "a b", {}),
        ("test/a train/a train/b Valid/b", "a a b b", {"validation": [3], "test": [0]}),
        ("x/seg_test/seg_test/b x/seg_train/seg_train/a", "b a", {"test": [0]}),
        ("train/images/a train/images/b val/images/b", "a b b", {"validation": [2]}),
        ("test train/a train/b", "- a b", {"test": [0]}),
        ("car train", "car train", {}),
        ("test_tube train_station", "test_tube train_station", {}),
        ("a/test a/train b/train", "a a b", {}),
        (". wrap/a wrap/b", "- a b", {}),
    ],
)
def test_layouts(folder, names, classes, parts):
    table = read(folder(*(f"{name}/1.png" for name in names.split())))
    assert [label or "-" for label in labels(table)] == classes.split()
    assert {part: list(rows) for part, rows in table.parts.items()} == parts


def test_padded_and_recased_classes_merge(folder):
    root = folder("train/Cat/1.png", "train/Cat/2.png", "train/NA/1.png", "val/ cat/1.png")
    assert labels(read(root)) == ["Cat", "Cat", "NA", "Cat"]
    assert labels(read(root, match_case=True))[-1] == "cat"


def test_folders_named_by_numbers_can_be_a_number_target(folder):
    table = read(folder("1.5/a.png", "20/a.png"), {"label": "number"})
    assert table.find("label").values.tolist() == [1.5, 20]


def test_a_flat_folder_and_one_picture_have_no_labels(folder):
    root = folder("1.png", "2.png")
    assert (read(root).names, read(root).suggested_target) == (["image"], None)
    assert list(read(root / "2.png").row_names) == ["2.png"]


def test_clutter_is_passed_over_and_link_loops_end(folder):
    root = (
        folder(
            *("set/a/1.png", "set/b/1.png", "set/a/._1.png", "set/.git/1.png", "beside.png"),
            "set/__MACOSX/a/1.png",
        )
        / "set"
    )
    (root / "a/Thumbs.db").write_bytes(b"\xff\xd8\xff")
    (root / "a/notes.txt").write_text("BMI,age")
    (root / "b/bare").write_bytes((root / "b/1.png").read_bytes())
    for name, target in {"a/loop": root, "a/up": root.parent, "0": root / "b", "s": "s"}.items():
        (root / name).symlink_to(target)
    table = read(root)
    assert (list(table.row_names), list(table.notes)) == (["a/1.png", "b/1.png", "b/bare"], [])
    assert not PICTURES.holds(root / "a/notes.txt")


@pytest.mark.parametrize(
    ("name", "image", "expected"),
    [
        ("1.png", RAMP > 127, (RAMP > 127) * 255),
        ("rgb.png", COLOUR, COLOUR),
        ("grey as rgb.png", np.dstack([RAMP] * 3), RAMP),
        ("lossless.webp", COLOUR, COLOUR),
        ("la.png", np.dstack([RAMP * 0, RAMP]), 255 - RAMP),
        ("rgba.png", np.dstack([COLOUR, RAMP * 0 + 255]), COLOUR),
        ("p.png", Image.fromarray(COLOUR).quantize(256), COLOUR),
        ("cmyk.tif", Image.fromarray(COLOUR).convert("CMYK"), COLOUR),
        ("16.png", RAMP.astype(np.uint16) * 257, RAMP),
        ("12.png", RAMP.astype(np.uint16) * 16, np.rint(RAMP * (16 * 255 / 4095))),
        ("16.pgm", RAMP.astype(np.uint16) * 257, RAMP),
        ("16.tif", (RAMP.astype(np.uint16) * 257).astype(">u2"), RAMP),
        ("32.tif", RAMP.astype(np.int32) * 257, RAMP),
        ("unit.tif", np.float32(RAMP / 255), RAMP),
        ("float.tif", np.float32(RAMP), RAMP),
        ("signed.tif", np.float32(RAMP / 127.5 - 1), RAMP),
    ],
)
def test_modes(tmp_path, name, image, expected):
    (pixels,) = read(save(tmp_path / name, image, lossless=True)).find("image").values
    assert pixels.dtype == np.uint8
    assert np.array_equal(pixels, np.atleast_3d(expected).transpose(2, 0, 1))


@pytest.mark.parametrize(
    ("suffix", "dtype", "black", "white"),
    [
        ("png", np.uint16, 0, 4095),
        ("png", np.uint16, 0, 65535),
        ("tif", np.uint16, 30000, 30510),
        ("tif", np.int32, -1000, 3000),
        ("tif", np.float32, 0, 255),
        ("tif", np.float32, 0, 0.01),
        ("tif", np.float32, 280, 300),
    ],
)
def test_deep_pictures_share_one_scale(tmp_path, suffix, dtype, black, white):
    shares = np.array([RAMP / 255, RAMP / 255 / 3, RAMP / 255 / 200])
    for number, share in enumerate(shares):
        save(tmp_path / f"{number}.{suffix}", (black + share * (white - black)).astype(dtype))
    (tmp_path / "1 damaged.png").write_bytes(b"\x89PNG")
    images = read(tmp_path).find("image")
    np.testing.assert_allclose(images.values[:, 0], 255 * shares, atol=1)
    alone = read_table(tmp_path / f"1.{suffix}", pixel_scale=images.pixel_range)
    assert np.array_equal(alone.columns[0].values[0], images.values[1])


def test_colour_of_12_bits_keeps_its_shades(tmp_path):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    rows = np.rint(COLOUR * (4095 / 255)).astype(">u2")
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 8, 6, 16, 2, 0, 0, 0))
    body = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows)))
    (tmp_path / "1.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + body + chunk(b"IEND", b""))
    assert np.array_equal(read(tmp_path).columns[0].values[0], COLOUR.transpose(2, 0, 1))


def test_the_usual_scale_of_16_bits_is_their_whole_range(tmp_path):
    path = save(tmp_path / "1.png", RAMP.astype(np.uint16) * 64)
    pixels = read_table(path, pixel_scale="usual").columns[0].values
    assert np.array_equal(pixels[0, 0], np.rint(RAMP * (64 / 257)))


def test_pictures_that_a_given_scale_does_not_suit_are_named(tmp_path):
    for name, white in {"bright": 60000, "dim": 3, "fine": 4000}.items():
        save(tmp_path / f"{name}.png", (RAMP * (white / 255)).astype(np.uint16))
    clipped, flat = read_table(tmp_path, pixel_scale=(0, 4095)).notes
    assert clipped.endswith("4095 as white, which clips 'bright.png'.")
    assert flat.endswith("one shade in 'dim.png'.")


@pytest.mark.parametrize("suffix", ["png", "gif"])
def test_a_transparent_palette_entry_is_white(tmp_path, suffix):
    image = Image.fromarray(np.uint8([[0, 1]])).convert("P")
    image.putpalette([9, 9, 9, 50, 50, 50])
    table = read(save(tmp_path / f"p.{suffix}", image, transparency=0))
    assert table.find("image").values.ravel().tolist() == [255, 50]


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation(tmp_path, suffix, orientation):
    upright = RAMP.repeat(4, 0).repeat(4, 1)
    turned = upright.T if orientation > 4 else upright
    stored = [turned, turned[:, ::-1], turned[::-1, ::-1], turned[::-1]][
        {6: 3, 8: 1}.get(orientation, (orientation - 1) % 4)
    ]
    exif = Image.Exif()
    exif[0x0112] = orientation
    options = {"quality": 100} if suffix == "jpg" else {"lossless": True}
    table = read(save(tmp_path / f"a.{suffix}", stored, exif=exif, **options))
    np.testing.assert_allclose(table.find("image").values[0, 0], upright, atol=3)


def test_mixed_pictures_take_the_typical_shape_or_the_one_asked_for(tmp_path):
    noise = np.random.default_rng(0).integers(90, 111, (300, 400), np.uint8)
    save(tmp_path / "1.png", noise)
    save(tmp_path / "2.jpg", Image.new("RGB", (1200, 900), (200, 0, 0)))
    save(tmp_path / "3.png", Image.new("L", (20, 50), 7))
    images = read(tmp_path).find("image").values
    assert images.shape == (3, 3, 48, 64)
    np.testing.assert_allclose(images.mean((2, 3)), [[100] * 3, [200, 0, 0], [7] * 3], atol=1.5)
    grey = read(tmp_path, image_shape=(1, 5, 4)).find("image").values
    np.testing.assert_allclose(grey, np.ones((1, 5, 4)) * [[[[100]]], [[[60]]], [[[7]]]], atol=1)
    with pytest.raises(DataError, match="1 or 3 channels"):
        read(tmp_path, image_shape=(2, 5, 4))


def png_claiming(whole, side):
    header = b"IHDR" + struct.pack(">II", side, side) + whole[24:29]
    return whole[:12] + header + struct.pack(">I", zlib.crc32(header)) + whole[33:]


def test_bad_pictures_are_named_and_skipped(folder):
    root = folder("a/good.png", "b/good.png")
    whole, jpeg = (root / "a/good.png").read_bytes(), io.BytesIO()
    Image.effect_noise((64, 64), 50).save(jpeg, "JPEG")
    bad = {
        "a/cut.jpg": jpeg.getvalue()[:-600],
        "a/cut.png": whole[:60],
        "a/empty.png": b"",
        "a/huge.png": png_claiming(whole, 11_000),
        "a/vast.png": png_claiming(whole, 500_000),
        "c/text.jpg": b"<html>",
    }
    (root / "c").mkdir()
    for name, content in bad.items():
        (root / name).write_bytes(content)
    table = read(root)
    assert list(table.find("label").labels) == labels(table) == ["a", "b"]
    assert all(name in note for name, note in zip(bad, table.notes, strict=True))
    assert "more than 100,000,000 pixels" in table.notes[3]
    assert read(root, only=["image"]).notes == table.notes
    with pytest.raises(DataError, match=r"No picture could be read.*text\.jpg"):
        read(root / "c")


def test_an_empty_folder_and_too_little_memory_are_explained(tmp_path, monkeypatch):
    with pytest.raises(DataError, match="no pictures"):
        read(tmp_path)
    monkeypatch.setattr(limits.require_memory, "__defaults__", (str, lambda: 10**6))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    with pytest.raises(GradloomError, match=r"No space left.* smaller picture size"):
        read(save(tmp_path / "1.png"), image_shape=(3, 5000, 5000))
