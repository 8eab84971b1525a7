"""The encoder of recordings, which makes log-mel spectrograms of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from gradloom.core.base.array_cache import Entry, cached, digest_of, new_array, release_pages
from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError
from gradloom.core.base.formatting import counted
from gradloom.core.data.encoders.encoder import HISTOGRAM_BINS, Encoder, Preview, encoder_type
from gradloom.core.data.encoders.transforms import Affine
from gradloom.core.data.log_mel import (
    FLOOR,
    HOP_SECONDS,
    LONGEST_SECONDS,
    LOWEST_FREQUENCY,
    TOP_SHARE,
    WINDOW_SECONDS,
    LogMel,
)
from gradloom.core.data.readers.progress import reporter
from gradloom.core.data.table import Clip, Column
from gradloom.core.document.preprocessing import SavedEncoder

_BANDS_BY_RATE = {8000: 40, 16_000: 52, 32_000: 64}
_USUAL_RATE = 16_000
_FEWEST_FRAMES, _MOST_FRAMES, _FRAME_STEP = 32, 256, 8
_MOST_HOPS = round(LONGEST_SECONDS / HOP_SECONDS)
_SHARE_THAT_FITS = 0.98
_STRAY_SHARE = 0.01
# Of a clip's energy: with less below a rate's top frequency it is lost, and with less above, whole.
_LOST_SHARE, _NEGLIGIBLE_SHARE = 0.05, 1e-5
_MEASURED_CLIPS, _MEASURED_SECONDS = 500, 2000
_CACHED_SECONDS = 1000
_COLOURS = np.array([(8, 8, 24), (62, 24, 110), (168, 50, 110), (240, 125, 60), (252, 240, 170)])


@encoder_type("log-mel", "sound")
@dataclass(frozen=True)
class SoundEncoder(Encoder):
    """Log-mel spectrograms of (bands, frames), as standard scores. `LogMel` tells the settings."""

    rate: int
    frames: int
    pooling: int
    mean: tuple[float, ...]
    """Of each band, in decibels."""
    deviation: float

    kind = "sound"

    def __post_init__(self) -> None:
        if not (
            1000 <= self.rate <= 96_000
            and 1 <= len(self.mean) <= 256
            and min(self.frames, self.pooling) >= 1
            and self.frames * self.pooling <= 2 * _MOST_HOPS
            and 0 < self.deviation < math.inf
            and all(map(math.isfinite, self.mean))
        ):
            raise DataError(f"The spectrogram settings of {self.name!r:.80} are out of range.")

    @classmethod
    def fit(cls, column: Column, rows: Array) -> Self:
        clips = [column.clips[row] for row in rows]
        sample = _sample(clips)
        rate = _common_rate(clips, sample)
        log_mel = LogMel(rate, _BANDS_BY_RATE[rate])
        lengths = [len(log_mel.sounding(clip.samples, clip.rate)) for clip in sample]
        hops = max(float(np.quantile(lengths, _SHARE_THAT_FITS)), _FEWEST_FRAMES)
        pooling = math.ceil(hops / _MOST_FRAMES)
        frames = math.ceil(hops / pooling / _FRAME_STEP) * _FRAME_STEP
        levels = _spectrograms(replace(log_mel, frames=frames, pooling=pooling), sample)
        mean = levels.mean(axis=(0, 2), dtype=np.float64).round(2)
        deviation = max(round(float(np.std(levels - mean[:, None])), 2), 1.0)
        return cls(column.name, rate, frames, pooling, tuple(mean.tolist()), deviation)

    @classmethod
    def preview(cls, column: Column) -> Preview:
        seconds = np.array([clip.seconds for clip in column.clips])
        rates = [clip.rate / 1000 for clip in column.clips]
        span = f"{_span(seconds.tolist(), '.3g')} s at {_span(rates, 'g')} kHz"
        return Preview(span, tuple(np.histogram(seconds, HISTOGRAM_BINS)[0].tolist()))

    @classmethod
    def pictures(cls, column: Column, rows: Array) -> Array:
        levels = cls.fit(column, rows).raw_values(column.take(rows))
        levels = levels.repeat(max(levels.shape[2] // levels.shape[1], 1), axis=1)  # not as a strip
        return np.stack([spectrogram_picture(decibels) for decibels in levels])

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.mean), self.frames

    @cached_property
    def log_mel(self) -> LogMel:
        return LogMel(self.rate, len(self.mean), self.frames, self.pooling, self.mean)

    @property
    def seconds(self) -> float:
        """The length of sound that a spectrogram spans."""
        return round(self.frames * self.pooling * HOP_SECONDS, 2)

    @property
    def top_frequency(self) -> float:
        return TOP_SHARE * self.rate

    @property
    def extent(self) -> str:
        """What a spectrogram spans, such as '0.8 s, up to 3.8 kHz'."""
        return f"{self.seconds:g} s, up to {self.top_frequency / 1000:.3g} kHz"

    def picture(self, encoded: Array) -> Array:
        """One encoded row, as `spectrogram_picture` shows it."""
        return spectrogram_picture(self.transform.invert(encoded.reshape(self.shape)))

    def raw_values(self, column: Column) -> Array:
        """Decibels, from `FLOOR` to 0 at each recording's loudest cell."""
        if column.kind != self.kind:
            raise DataError(
                f"Column {column.name!r:.80} holds {column.kind}, but the model takes recordings."
            )
        if sum(len(clip.samples) / clip.rate for clip in column.clips) < _CACHED_SECONDS:
            return _spectrograms(self.log_mel, column.clips)
        key = self.log_mel, digest_of(column.values)
        kept = cached(key, lambda: Entry({"": _spectrograms(self.log_mel, column.clips)}))
        return kept.arrays[""]

    @property
    def transform(self) -> Affine:
        return Affine(np.reshape(self.mean, (-1, 1)), np.full((len(self.mean), 1), self.deviation))

    def stand_in(self, column: Column) -> Column | None:
        return column if column.kind == self.kind else None

    def warnings(self, column: Column, is_series: bool) -> list[str]:
        notes = []
        if rates := [clip.rate for clip in column.clips if clip.rate < self.rate]:
            notes.append(
                f"The model listens up to {self.top_frequency / 1000:g} kHz, which is beyond "
                f"{counted(len(rates), 'recording')} with a rate as low as {min(rates) / 1000:g} "
                "kHz. The missing frequencies are estimated."
            )
        most = 2 * self.frames * self.pooling
        long = [c for c in column.clips if len(c.samples) > most * HOP_SECONDS * c.rate]
        sounding = (self.log_mel.sounding(clip.samples, clip.rate) for clip in _sample(long))
        if any(len(power) > most for power in sounding):
            notes.append(
                f"The model listens to {self.seconds:g} seconds, so of a longer sound it takes "
                "only the loudest part."
            )
        return notes

    def is_same_fit(self, other: SavedEncoder | None) -> bool:
        return (
            isinstance(other, SoundEncoder)
            and (self.rate, self.shape, self.pooling) == (other.rate, other.shape, other.pooling)
            and np.allclose(self.mean, other.mean, rtol=0, atol=0.011)
        )

    @property
    def metadata(self) -> dict[str, object]:
        return super().metadata | {
            "rate": self.rate,
            "window_seconds": WINDOW_SECONDS,
            "hop_seconds": HOP_SECONDS,
            "hops_per_frame": self.pooling,
            "mel_scale": "htk",
            "lowest_frequency": LOWEST_FREQUENCY,
            "top_frequency": self.top_frequency,
            "decibels": [FLOOR, 0],
        }


def lone_sound(encoders: Sequence[SavedEncoder]) -> SoundEncoder | None:
    """Their encoder, if these columns are nothing but recordings."""
    return encoders[0] if len(encoders) == 1 and isinstance(encoders[0], SoundEncoder) else None


def spectrogram_picture(decibels: Array) -> Array:
    """(bands, frames) in colour, as uint8 (3, bands, frames) with the lowest band at the bottom."""
    stops = np.linspace(FLOOR, 0, len(_COLOURS))
    planes = [np.interp(decibels[::-1], stops, channel) for channel in _COLOURS.T]
    return np.asarray(np.rint(planes), np.uint8)


def _span(values: Sequence[float], form: str) -> str:
    return " to ".join(dict.fromkeys(format(end, form) for end in (min(values), max(values))))


def _sample(clips: Sequence[Clip]) -> Sequence[Clip]:
    """Evenly spaced clips, few enough to measure quickly."""
    seconds = sum(len(clip.samples) / clip.rate for clip in clips)
    return clips[:: math.ceil(max(len(clips) / _MEASURED_CLIPS, seconds / _MEASURED_SECONDS, 1))]


def _common_rate(clips: Sequence[Clip], sample: Sequence[Clip]) -> int:
    """A rate that all clips can supply, since a band that only some have would give them away.

    It is lower if nothing is heard at the top, and higher if some clips would lose their sound.
    """
    rates = sorted(_BANDS_BY_RATE)
    if max(clip.rate for clip in clips) <= rates[0]:
        return rates[0]
    below = np.array([_shares_below(clip, rates) for clip in sample])
    lowest = np.quantile([clip.rate for clip in clips], _STRAY_SHARE, method="lower")
    is_top_empty = np.mean(1 - below[:, 0] > _NEGLIGIBLE_SHARE) <= _STRAY_SHARE
    place = 0 if lowest < _USUAL_RATE or is_top_empty else rates.index(_USUAL_RATE)
    is_lost = (below < _LOST_SHARE) & (below[:, -1:] > 2 * _LOST_SHARE)
    while np.mean(is_lost[:, place]) > _STRAY_SHARE:
        place += 1
    return rates[place]


def _shares_below(clip: Clip, rates: Sequence[int]) -> Array:
    """The share of a clip's energy that each rate keeps."""
    size = 1 << (clip.rate // 64).bit_length()
    pieces = clip.samples[: len(clip.samples) // size * size].reshape(-1, size)
    spectra = np.fft.rfft(pieces * np.hanning(size).astype(np.float32))
    power, hertz = np.square(np.abs(spectra)).sum(axis=0), np.fft.rfftfreq(size, 1 / clip.rate)
    tops = [rates[0] / 2, *(TOP_SHARE * rate for rate in rates[1:])]
    total = power.sum(dtype=np.float64)
    return np.array([1 - power[hertz > top].sum() / total if total else 1 for top in tops])


def _spectrograms(log_mel: LogMel, clips: Sequence[Clip]) -> Array:
    report = reporter("Making spectrograms", len(clips))
    shape = len(clips), log_mel.bands, log_mel.frames
    levels = new_array(shape, np.float32, "Holding the spectrograms")
    for row, clip in enumerate(clips):
        levels[row] = log_mel.of_clip(clip.samples, clip.rate)
        report(row + 1)
        if row % 1024 == 1023:
            release_pages(levels)
            release_pages(clip.samples)
    return levels
