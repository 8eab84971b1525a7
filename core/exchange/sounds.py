"""The code that an export carries to turn a recording into the spectrogram that its model takes."""

import inspect
import textwrap
from collections.abc import Iterable

from gradloom.core.data import log_mel
from gradloom.core.data.encoders import SoundEncoder
from gradloom.core.document.preprocessing import SavedEncoder

LOADER_KEY = "load_sound.py"

_LOADER = '''

SPECTROGRAM = LogMel(
    rate={encoder.rate},
    bands={encoder.shape[0]},
    frames={encoder.frames},
    pooling={encoder.pooling},
    profile=(
{profile},
    ),
)


def load_sound(path) -> np.ndarray:
    """A recording's spectrogram. For a waveform, call SPECTROGRAM(samples, rate)."""
    import soundfile

    return SPECTROGRAM(*soundfile.read(path, dtype="float32"))
'''


def sound_loader(features: Iterable[SavedEncoder]) -> str:
    """A Python module that defines `load_sound`, or nothing if the model takes no recordings."""
    encoder = next((e for e in features if isinstance(e, SoundEncoder)), None)
    if encoder is None:
        return ""
    _, _, code = inspect.getsource(log_mel).split('"""', 2)
    profile = textwrap.indent(textwrap.fill(", ".join(map(repr, encoder.mean)), 90), " " * 8)
    return code.lstrip() + _LOADER.format(encoder=encoder, profile=profile)
