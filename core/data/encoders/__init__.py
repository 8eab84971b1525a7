"""Encoders: one record for each kind of column, which turns it into the numbers that a graph gets.

Importing a module here registers its encoder.
"""

from gradloom.core.data.encoders.dates import DateEncoder
from gradloom.core.data.encoders.encoder import ENCODERS, Encoder, Preview, encoder_type
from gradloom.core.data.encoders.one_hot import OneHotEncoder
from gradloom.core.data.encoders.prose import ProseEncoder
from gradloom.core.data.encoders.sound import SoundEncoder
from gradloom.core.data.encoders.standardizer import Standardizer
from gradloom.core.data.encoders.text import TextEncoder

__all__ = [
    "ENCODERS",
    "DateEncoder",
    "Encoder",
    "OneHotEncoder",
    "Preview",
    "ProseEncoder",
    "SoundEncoder",
    "Standardizer",
    "TextEncoder",
    "encoder_type",
]
