"""Recordings, from their files to spectrograms."""

import pickle
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
import soundfile

from gradloom.core.base.array_cache import is_on_disk
from gradloom.core.base.errors import DataError
from gradloom.core.data import load_source, overview, read_table
from gradloom.core.data.encoders import SoundEncoder
from gradloom.core.data.log_mel import FLOOR, LogMel, mono_clip
from gradloom.core.data.readers.media.medium import RECORDINGS
from gradloom.core.data.readers.sounds import decoding, reader
from gradloom.core.document.sources import Augmentation, FileData, Holdout

LOG_MEL = LogMel(8000, 40, 48)


def note(pitch=400.0, rate=8000, seconds=0.3):
    """Three harmonics that swell and fade."""
    time = np.arange(round(rate * seconds)) / rate
    waves = (np.sin(2 * np.pi * pitch * n * time) / n for n in (1, 2, 3) if pitch * n < rate / 2)
    return 0.3 * np.sin(np.pi * time / seconds) * sum(waves)


def save(path, samples=None, rate=8000, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, note() if samples is None else samples, rate, **options)
    return path


def spectrogram(path):
    (clip,) = read_table(path).columns[0].clips
    return LOG_MEL.of_clip(clip.samples, clip.rate)


def labels(table, name="label"):
    column = table.find(name)
    return [column.labels[place] for place in column.values]


def fitted(folder, rows=None):
    column = read_table(folder).columns[0]
    return SoundEncoder.fit(column, np.arange(len(column.clips)) if rows is None else rows)


@pytest.mark.parametrize(("rate", "bands"), [(8000, 40), (16_000, 52), (32_000, 64)])
def test_mel_power_is_scipys_stft_through_triangles(rate, bands):
    signal = pytest.importorskip("scipy.signal")
    wave, size = np.random.default_rng(0).normal(size=rate // 5), rate * 32 // 1000
    stft = signal.ShortTimeFFT(signal.get_window("hann", size), rate // 100, rate)
    mels = np.linspace(*(2595 * np.log10(1 + np.array([50, 0.45 * rate]) / 700)), bands + 2)
    edges = 700 * (10 ** (mels / 2595) - 1)
    triangles = [np.interp(stft.f, edges[n : n + 3], [0, 1, 0]) for n in range(bands)]
    expected = triangles @ stft.spectrogram(wave, p0=0, p1=21)
    np.testing.assert_allclose(LogMel(rate, bands).mel_power(wave).T, expected, rtol=1e-4)


def _in_a_room():
    wave = np.pad(note(), (9000, 14_000))
    return wave + np.random.default_rng(0).normal(0, 0.003, len(wave))


FORMS = {
    "soft.wav": (note() / 30, 8000, "PCM_24"),
    "huge.wav": (note() * 1e30, 8000, "FLOAT"),
    "bytes.wav": (note() * 2, 8000, "PCM_U8"),
    "padded.wav": (np.pad(note(), (12_345, 800)), 8000, None),
    "offset.wav": (np.pad(note() + 0.2, 4000), 8000, None),
    "long.flac": (np.pad(note(), (8000 * 40, 8000)), 8000, None),
    "room.wav": (_in_a_room(), 8000, None),
    "stereo.flac": (note(rate=44_100)[:, None] * [1, 0.5], 44_100, None),
    "opposed.wav": (note(rate=48_000)[:, None] * [1, -1], 48_000, None),
    "one of six.wav": (note(rate=11_025)[:, None] * np.eye(6)[4], 11_025, None),
    "lossy.mp3": (np.pad(note(rate=44_100), 9000), 44_100, None),
    "lossy.ogg": (note(rate=22_050), 22_050, None),
    "apple.aiff": (note(), 8000, None),
}


@pytest.mark.parametrize("name", FORMS)
def test_one_sound_gives_one_spectrogram_however_it_is_saved(tmp_path, name):
    samples, rate, subtype = FORMS[name]
    found = spectrogram(save(tmp_path / name, samples, rate, subtype=subtype))
    expected = LOG_MEL(note(), 8000)
    assert np.abs(found - expected).mean() < 1 < np.abs(LOG_MEL(note(460), 8000) - expected).mean()


@pytest.mark.parametrize("samples", [[0.0] * 99, [0.5] * 99, [0.5], [[0.5, -0.5]], [0.1, -0.2]])
@pytest.mark.parametrize("rate", [8000, 96_000])
def test_silence_and_mere_clicks_have_a_spectrogram(samples, rate):
    levels = LOG_MEL(np.array(samples), rate)
    assert levels.shape == (40, 48)
    assert ((levels >= FLOOR) & (levels <= 0)).all()


def test_a_long_recording_keeps_its_loudest_part():
    hum = np.tile(note(100, 2000, 1), 60) / 50
    hum[90_000:90_600] += note(400, 2000)
    clip = mono_clip(hum, 2000)
    assert len(clip) <= 20 * 2000
    peak = LOG_MEL.of_clip(clip, 2000).max(axis=1).argmax()
    assert LOG_MEL.edges[peak] < 400 < LOG_MEL.edges[peak + 2]


def test_what_cannot_be_read_is_named_and_skipped(tmp_path, capfd):
    whole = save(tmp_path / "a/good.mp3", note(seconds=2)).read_bytes()
    wave = save(tmp_path / "a/good.wav").read_bytes()
    save(tmp_path / "a/gaps.wav", np.where(np.arange(2400) == 9, np.nan, note()), subtype="FLOAT")
    save(tmp_path / "a/nan.wav", np.full(9, np.nan), subtype="FLOAT")
    save(tmp_path / "a/none.wav", np.zeros(0))
    save(tmp_path / "a/quiet.wav", np.zeros(99))
    save(tmp_path / "__MACOSX/a/good.wav")
    for name, content in {
        "._good.wav": b"\0\5\x16\7",
        "empty.wav": b"",
        "half.wav": wave[: len(wave) // 2],
        "half.mp3": whole[: len(whole) // 2],
        "head.wav": wave[:30],
        "memo.m4a": b"\0\0\0\x20ftypM4A ",
        "rate.wav": wave[:24] + struct.pack("<I", 1) + wave[28:],
        "scratched.mp3": whole[:900] + b"\x55" * 200 + whole[1100:],
        "words.mp3": b"ID3 is no sound" * 99,
    }.items():
        (tmp_path / "a" / name).write_bytes(content)
    table = read_table(tmp_path)
    kept = "gaps.wav", "good.mp3", "good.wav", "quiet.wav"
    assert list(table.row_names) == [f"a/{name}" for name in kept]
    causes = {
        "empty.wav": "it is empty",
        "half.wav": "cut short, to 50%",
        "half.mp3": "cut short",
        "head.wav": "damaged",
        "memo.m4a": "convert it to WAV",
        "nan.wav": "not numbers",
        "none.wav": "no samples",
        "rate.wav": "a rate of 1 Hz",
        "scratched.mp3": "cut short",
        "words.mp3": "damaged",
        "gaps.wav": "taken as silence",
        "quiet.wav": "Nothing but silence",
    }
    for name, cause in causes.items():
        assert any(name in line and cause in line for line in table.notes), name
    assert capfd.readouterr() == ("", "")
    with pytest.raises(DataError, match="No recording could be read: M4A cannot be read"):
        read_table(tmp_path / "a/memo.m4a")


@pytest.mark.parametrize("stated", [0, 2**36 - 1])
def test_a_flac_header_may_lack_or_overstate_the_length(tmp_path, stated):
    path = save(tmp_path / "a.flac", note(seconds=2))
    expected, content = spectrogram(path), bytearray(path.read_bytes())
    content[21:26] = ((content[21] >> 4) << 36 | stated).to_bytes(5)
    path.write_bytes(content)
    np.testing.assert_array_equal(spectrogram(path), expected)


@pytest.mark.parametrize("stated", [0, 2**32 - 1])
def test_a_wav_header_may_lack_or_overstate_the_length(tmp_path, stated):
    path = save(tmp_path / "a.wav")
    expected, content = spectrogram(path), bytearray(path.read_bytes())
    content[4:8] = content[40:44] = struct.pack("<I", stated)
    path.write_bytes(content)
    np.testing.assert_array_equal(spectrogram(path), expected)


def test_a_file_is_read_only_so_far(tmp_path, monkeypatch):
    monkeypatch.setattr(decoding, "MOST_SAMPLES", 70_000)
    table = read_table(save(tmp_path / "a.wav", note(seconds=30)))
    assert table.columns[0].clips[0].seconds < 17
    assert list(table.notes) == ["Too long to be read to the end: 'a.wav'."]


def test_folders_give_classes_and_splits_in_a_zip_too(tmp_path):
    names = ["test/cat/1.ogg", "test/dog/1.WAV", "train/cat/1.flac", "train/dog/2.mp3"]
    for name in names:
        save(tmp_path / "set" / name)
    (tmp_path / "set/cover.jpg").touch()
    archive = Path(shutil.make_archive(tmp_path / "set", "zip", tmp_path / "set"))
    for table in map(read_table, (tmp_path / "set", archive)):
        assert (list(table.row_names), labels(table)) == (names, ["cat", "dog"] * 2)
        assert table.parts["test"].tolist() == [0, 1]
        assert list(table.notes) == ["Its recordings are read, and not 1 picture."]


@pytest.mark.parametrize(
    ("pattern", "classes"),
    [
        ("{}_george_{}", ["3", "7"]),
        ("{}-{}", ["car_horn", "dog_bark"]),
        ("{} ({})", ["cat", "dog"]),
        ("{}{}", ["no", "yes"]),
        ("{}_take{}b", ["a1", "a2"]),
    ],
)
def test_names_give_classes_where_no_folder_does(tmp_path, pattern, classes):
    for name in classes:
        for number in range(3):
            save(tmp_path / f"{pattern.format(name, number)}.wav")
    assert labels(read_table(tmp_path)) == np.repeat(classes, 3).tolist()


def test_numbered_names_give_no_classes(tmp_path):
    for number in range(8):
        save(tmp_path / f"take_{number}.wav")
    assert read_table(tmp_path).names == ["sound"]


@pytest.mark.parametrize("origin", ["", "meta.csv"])
def test_a_table_labels_recordings(tmp_path, origin):
    for number in range(3):
        save(tmp_path / f"audio/{number}.wav", note(seconds=number + 1))
    (tmp_path / "meta.csv").write_text("filename,category\n2.wav,c\n0.wav,a\n1.wav,b\n7.wav,d\n")
    table = read_table(tmp_path / origin)
    seconds = [clip.seconds for clip in table.columns[0].clips]
    assert dict(zip(labels(table, "category"), seconds, strict=True)) == {"a": 1, "b": 2, "c": 3}
    assert "No recording was found for 1 row of 'meta.csv': '7.wav'." in table.notes


def _hiss(rate, seed):
    return note(rate=rate) + np.random.default_rng(seed).normal(0, 0.01, round(0.3 * rate))


@pytest.mark.parametrize(
    ("recordings", "rate"),
    [
        ([(_hiss(44_100, 0), 44_100), (_hiss(22_050, 1), 22_050)], 16_000),
        ([(_hiss(44_100, 0), 44_100), (_hiss(8000, 1), 8000)], 8000),
        ([(note(rate=44_100), 44_100)], 8000),
        ([(note(6000, 16_000), 16_000), (note(), 8000)], 16_000),
        ([(note(11_000, 48_000), 48_000)], 32_000),
    ],
)
def test_the_rate_is_one_that_all_can_supply_unless_sound_is_lost(tmp_path, recordings, rate):
    for number, recording in enumerate(recordings):
        save(tmp_path / f"{number}.wav", *recording)
    assert fitted(tmp_path).rate == rate


def test_only_training_rows_set_the_length(tmp_path):
    for number, seconds in enumerate((0.5, 0.5, 9)):
        save(tmp_path / f"{number}.wav", np.pad(note(seconds=seconds), 8000 * number))
    short, long = fitted(tmp_path, np.arange(2)), fitted(tmp_path, np.arange(2, 3))
    assert (short.shape, short.pooling, long.pooling) == ((40, 56), 1, 4)
    assert 8.9 <= long.seconds < 9.3
    assert "only the loudest part" in short.warnings(read_table(tmp_path).columns[0], False)[0]


def test_bands_beyond_a_recordings_rate_are_estimated_with_a_warning(tmp_path):
    soxr = pytest.importorskip("soxr")
    encoder = fitted(save(tmp_path / "high.wav", _hiss(16_000, 0), 16_000))
    low = read_table(save(tmp_path / "low.wav", soxr.resample(_hiss(16_000, 1), 16_000, 8000)))
    top = encoder.raw_values(low.columns[0])[0, -8:]
    assert top.mean() == pytest.approx(np.mean(encoder.mean[-8:]), abs=3)
    assert top.mean() > FLOOR + 6
    assert "as low as 8 kHz" in encoder.warnings(low.columns[0], False)[0]


@pytest.fixture(scope="module")
def notes(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("notes"), np.random.default_rng(0)
    for name, pitch in ("high", 700), ("low", 300):
        for number in range(10):
            wave = note(pitch * random.uniform(0.9, 1.1), seconds=random.uniform(0.15, 0.3))
            save(folder / name / f"{number}.wav", wave)
    return folder


def test_a_large_folder_lies_in_the_cache(notes, all_data_is_large, monkeypatch):
    expected = load_source(FileData(notes)).features
    all_data_is_large()
    monkeypatch.setattr(reader, "_BLOCK_SAMPLES", 9000)
    monkeypatch.setattr("gradloom.core.data.encoders.sound._CACHED_SECONDS", 0)
    assert is_on_disk(read_table(notes).columns[0].clips[-1].samples)
    monkeypatch.setattr(reader, "decode", None)
    np.testing.assert_array_equal(load_source(FileData(notes)).features[:], expected)


def test_a_validation_folder_may_have_another_rate(notes, tmp_path):
    for name, pitch in ("high", 700), ("low", 300):
        save(tmp_path / name / "own.flac", note(pitch, 44_100), 44_100)
    data = load_source(FileData(notes, holdout=Holdout(validation_path=tmp_path)))
    high, low = data.features[data.split.validation].mean(axis=2).argmax(axis=1)
    assert high > low


def test_recordings_are_previewed_and_never_flipped(notes):
    seen = overview(read_table(notes))
    assert {(picture.shape, label) for picture, label in seen.images} == {
        ((3, 40, 32), "high"),
        ((3, 40, 32), "low"),
    }
    with pytest.raises(DataError, match="Only pictures can be augmented"):
        load_source(FileData(notes, augmentation=Augmentation(flip=True)))


def test_one_recording_is_known_without_its_ending_but_teaches_nothing(tmp_path):
    path = save(tmp_path / "memo", format="FLAC")
    assert pickle.loads(pickle.dumps(RECORDINGS)).holds(path)
    with pytest.raises(DataError, match="One recording is too little"):
        load_source(FileData(path))
