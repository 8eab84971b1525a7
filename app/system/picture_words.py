"""What the window calls the ways to prepare pictures."""

from gradloom.core.document.images import Fit, Pixels

FITS: dict[Fit, str] = {"crop": "Crop to fit", "pad": "Pad with black", "stretch": "Stretch"}
FIT_HELP = "A picture of other proportions loses its edges, gets black bars, or is distorted."
PIXELS: dict[Pixels, str] = {
    "0..1": "0 to 1",
    "-1..1": "-1 to 1",
    "0..255": "0 to 255",
    "imagenet": "As in ImageNet",
}
PIXELS_HELP = (
    "The scale on which the model gets pixels. A pretrained one needs that of its training."
)
