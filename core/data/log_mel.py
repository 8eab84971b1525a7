"""From a waveform to a log-mel spectrogram of a fixed size.

Exported models carry this file as it is, so it imports nothing of Gradloom's.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[Any]

FLOOR = -50.0
"""In decibels below the loudest cell. Silence, and all that is quieter, has this level."""
LONGEST_SECONDS = 20
HOP_SECONDS, WINDOW_SECONDS = 0.01, 0.032
LOWEST_FREQUENCY = 50.0
TOP_SHARE = 0.45
"""The highest frequency, as a share of the rate. Resamplers and codecs dull what lies above."""

_FULL_SCALE = 32767
_SILENT_SHARE_OF_PEAK = 1e-3
_OPPOSED_CORRELATION = -0.3
_SILENT_DECIBELS = 40
# A steady level that lasts so many frames, and lies this far below the peak, is background noise.
_BACKGROUND_FRAMES, _BACKGROUND_DECIBELS, _STEADY_DECIBELS = 30, 12, 4
_MARGIN_FRAMES = 2


def mono_clip(samples: Samples, rate: int) -> Samples:
    """(samples,) or (samples, channels) as one int16 channel at full scale.

    Silence at both ends is cut off, and a long recording keeps its loudest part.
    """
    channels = np.array(samples[:, None] if samples.ndim == 1 else samples, np.float32)
    channels[~np.isfinite(channels)] = 0
    if not channels.any():
        return np.zeros(0, np.int16)
    channels /= np.abs(channels).max()
    mono = _stripped(_mixed(channels))
    if len(mono) > LONGEST_SECONDS * rate:
        step = max(rate // 100, 1)
        energies = mono[: len(mono) // step * step].reshape(-1, step).var(axis=1)
        start = _loudest(energies, LONGEST_SECONDS * rate // step) * step
        mono = mono[start : start + LONGEST_SECONDS * rate]
    if len(mono):  # a microphone's constant offset is no sound
        mono = _stripped(mono - np.float32(mono.mean(dtype=np.float64)))
    if not len(mono):
        return np.zeros(0, np.int16)
    return np.asarray(np.rint(mono / np.abs(mono).max() * _FULL_SCALE), np.int16)


def _mixed(channels: Samples) -> Samples:
    """The channels' sum. One in opposite phase is turned over, or it would cancel the others."""
    if channels.shape[1] == 1 or len(channels) == 1:
        return channels[:, 0]
    tracks = np.ascontiguousarray(channels.T)
    centred = tracks - tracks.mean(axis=1, keepdims=True)
    norms = np.sqrt(np.square(centred).sum(axis=1))
    loudest = norms.argmax()
    products = (centred * centred[loudest]).sum(axis=1)
    tracks[products < _OPPOSED_CORRELATION * norms * norms[loudest]] *= -1
    return np.asarray(tracks.sum(axis=0))


def _stripped(mono: Samples) -> Samples:
    sizes = np.abs(mono)
    is_heard = sizes > _SILENT_SHARE_OF_PEAK * sizes.max()
    return mono[is_heard.argmax() : len(mono) - is_heard[::-1].argmax()][: len(mono) * sizes.any()]


def _loudest(energies: Samples, length: int) -> int:
    """Where the stretch of this length with the most energy starts."""
    sums = np.concatenate([[0], np.cumsum(energies, dtype=np.float64)])
    return int((sums[length:] - sums[:-length]).argmax()) if len(energies) > length else 0


@dataclass(frozen=True)
class LogMel:
    """The settings of a spectrogram."""

    rate: int
    """Every recording is resampled to this."""
    bands: int
    frames: int = 1
    pooling: int = 1
    """How many hops are averaged into one frame."""
    profile: tuple[float, ...] = ()
    """The mean level of each band. It fills in the bands that a recording of a low rate lacks."""

    def __call__(self, samples: Samples, rate: int) -> Samples:
        """The float32 (bands, frames) of a waveform, in decibels, with the lowest band first."""
        return self.of_clip(mono_clip(np.asarray(samples), rate), rate)

    def of_clip(self, clip: Samples, rate: int) -> Samples:
        """The same for what `mono_clip` gives."""
        power, hops = self.sounding(clip, rate), self.frames * self.pooling
        if len(power) > hops:
            start = _loudest(power.sum(axis=1), hops)
            power = _trimmed(power[start : start + hops])
        padded = np.zeros((hops, self.bands), np.float32)
        padded[(hops - len(power)) // 2 :][: len(power)] = power
        pooled = padded.reshape(self.frames, self.pooling, self.bands).mean(axis=1).T
        shares = pooled / (pooled.max() or 1)
        levels: Samples = np.maximum(10 * np.log10(np.maximum(shares, 1e-12)), FLOOR)
        known = int(np.searchsorted(self.edges[2:], TOP_SHARE * rate + 1))
        if self.profile and 0 < known < self.bands:
            falls = np.minimum(np.array(self.profile[known:]) - self.profile[known - 1], 0)
            usual = np.median(levels[max(known - 4, 0) : known], axis=0)
            levels[known:] = np.maximum(usual + falls[:, None], FLOOR)
        return levels

    def sounding(self, clip: Samples, rate: int) -> Samples:
        """A clip's mel power as (hops, bands), without the silence or noise at its ends."""
        if not len(clip):
            return np.zeros((0, self.bands), np.float32)
        wave = clip / np.float32(_FULL_SCALE)
        if rate != self.rate:
            import soxr

            wave = soxr.resample(wave, rate, self.rate)
        return _trimmed(self.mel_power(wave))

    def mel_power(self, wave: Samples) -> Samples:
        """(hops, bands) from a short-time Fourier transform with centred Hann windows."""
        size, hop = len(self._window), round(HOP_SECONDS * self.rate)
        padded = np.zeros(len(wave) + size, np.float32)
        padded[size // 2 :][: len(wave)] = wave
        frames = np.lib.stride_tricks.sliding_window_view(padded, size)[::hop]
        spectrum = np.fft.rfft(frames * self._window)
        # So small a product is slower on the threads of BLAS.
        power = np.einsum("hf,bf->hb", spectrum.real**2 + spectrum.imag**2, self._filters)
        return np.asarray(power, np.float32)

    @cached_property
    def edges(self) -> Samples:
        """In hertz. Band n rises from edge n to edge n + 1, and falls to edge n + 2."""
        ends = np.log1p(np.array([LOWEST_FREQUENCY, TOP_SHARE * self.rate]) / 700)
        return np.asarray(700 * np.expm1(np.linspace(ends[0], ends[1], self.bands + 2)))

    @cached_property
    def _window(self) -> Samples:
        return np.hanning(round(WINDOW_SECONDS * self.rate) + 1)[:-1].astype(np.float32)

    @cached_property
    def _filters(self) -> Samples:
        """(bands, frequencies): triangles of height 1 on the HTK mel scale."""
        hertz = np.fft.rfftfreq(len(self._window), 1 / self.rate)[:, None]
        low, middle, high = self.edges[:-2], self.edges[1:-1], self.edges[2:]
        slopes = np.minimum((hertz - low) / (middle - low), (high - hertz) / (high - middle))
        return np.ascontiguousarray(np.maximum(slopes.T, 0), np.float32)


def _trimmed(power: Samples) -> Samples:
    """(hops, bands) from the first hop that stands out from silence and noise to the last."""
    energies = power.sum(axis=1)
    if not energies.any():
        return power[:0]
    levels = 10 * np.log10(np.maximum(energies / energies.max(), 1e-12))
    threshold: float = -_SILENT_DECIBELS
    heard = np.flatnonzero(levels > threshold)
    inner = levels[heard[0] : heard[-1] + 1]
    background = float(np.quantile(inner, 0.25))
    steady = np.count_nonzero(np.abs(inner - background) < _STEADY_DECIBELS / 2)
    if steady >= _BACKGROUND_FRAMES and background < -_BACKGROUND_DECIBELS:
        threshold = max(threshold, background + _STEADY_DECIBELS)
        heard = np.flatnonzero(levels > threshold)
    return power[max(heard[0] - _MARGIN_FRAMES, 0) : heard[-1] + 1 + _MARGIN_FRAMES]
