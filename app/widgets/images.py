"""Arrays of numbers up to 255 as Qt's images."""

import numpy as np
from PySide6.QtGui import QImage

from gradloom.core.base.dtypes import Array


def image_of(pixels: Array) -> QImage:
    """An image from (height, width, 3)."""
    height, width, _ = pixels.shape
    data = pixels.astype(np.uint8).tobytes()
    return QImage(data, width, height, 3 * width, QImage.Format.Format_RGB888).copy()


def image_of_channels(channels: Array) -> QImage:
    """An image from (channels, height, width). Of fewer than three channels, the first is grey."""
    planes = channels[:3] if len(channels) >= 3 else channels[[0, 0, 0]]
    return image_of(np.moveaxis(planes, 0, -1))
