"""A starter's document: the body that suits the data, its loss, and its training settings."""

import math

from gradloom.core.base.optimizers import Adam
from gradloom.core.data.encoding import FEATURES, feed_encoders
from gradloom.core.data.starter.chain import Chain, add_head
from gradloom.core.data.starter.ensemble import (
    add_disagreement,
    add_ensemble,
    ensemble_settings,
    suits_ensemble,
)
from gradloom.core.data.starter.forecaster import Forecaster, needs_forecaster
from gradloom.core.data.starter.gpt import draw_gpt
from gradloom.core.data.starter.images import add_convolutions
from gradloom.core.data.starter.series import add_forecaster_of_changes, add_gru
from gradloom.core.data.starter.sound import add_time_convolutions, is_sound, sound_settings
from gradloom.core.data.starter.tables import add_autoencoder, add_dense
from gradloom.core.data.starter.texts import draw_for_texts
from gradloom.core.data.summary import DataSummary
from gradloom.core.document.document import Document
from gradloom.core.document.sources import DataSource
from gradloom.core.document.state import TrainingSettings
from gradloom.core.tasks import TASKS

_BODIES = {
    "images": add_convolutions,
    "sound": add_time_convolutions,
    "series": add_gru,
    "table": add_dense,
}
_STEPS_WANTED = {"table": 6000, "series": 2500, "images": 1200}
# Fewer validation rows would pick the best epoch by chance. A short series is still better off
# so, since the model soon learns its noise by heart.
_FEWEST_TELLING_ROWS = {"table": 10, "images": 10, "series": 3}
# In one batch. A recurrent layer keeps its state at each of them for the gradient.
_MOST_ROWS_IN_WINDOWS = 1 << 14
# With so few features, a layer's weights have to grow large before it can draw a sharp border.
# One hidden layer of Tanh needs all these steps for the spirals. At 0.03, three can diverge.
_TOY_RATE, _TOY_STEPS, _MOST_TOY_EPOCHS = 0.02, 9200, 400


def starter_document(
    source: DataSource, summary: DataSummary, base: TrainingSettings | None = None
) -> Document:
    """A starter model. `base` gives the seed and validation share that made the summary."""
    base, fitted = base or TrainingSettings(), summary.preprocessing
    document, task = Document(base.seed), TASKS[summary.task]
    document.data_source, document.preprocessing = source, fitted
    if task.predicts_next:
        draw_gpt(document, summary, base)
        return document
    shape, rows = summary.feature_shape, summary.split_sizes[0]
    is_images = len(shape) == 3 and (fitted is None or feed_encoders(fitted, FEATURES)[0].is_image)
    form = "images" if is_images else "series" if len(shape) == 2 else "table"
    if summary.texts:
        draw_for_texts(document, summary, settings_for("table", summary, base))
        return document
    form = "sound" if is_sound(fitted) else form
    name = form if form in ("images", "sound") else "features"
    chain = Chain(document, name, summary.bound("features"))
    forecaster = Forecaster(chain, document, summary) if needs_forecaster(summary) else None
    is_ensemble = form == "table" and suits_ensemble(summary) and not is_toy(summary)
    if not task.has_target:
        add_autoencoder(chain, shape, rows)
        answers, form = chain.first, "table"
    else:
        if forecaster is not None:
            forecaster.add_body()
        elif is_ensemble:
            add_ensemble(chain, summary)
        elif any(summary.wandering_steps):
            add_forecaster_of_changes(chain, summary)
        else:
            _BODIES[form](chain, shape, rows)
            add_head(chain, summary)
        answers = document.graph.add_node("Input", "target", summary.bound("target")).id
    graph = document.graph
    loss_id = graph.add_node(task.loss, "loss", {}).id
    graph.connect(chain.last, loss_id, 0)
    graph.connect(answers, loss_id, 1)
    if forecaster is not None:
        forecaster.finish(loss_id, answers)
    if is_ensemble:
        add_disagreement(graph, chain.last, summary)
    chain.add("Output", "prediction")
    settings = settings_for(form, summary, base)
    document.training = ensemble_settings(summary, settings) if is_ensemble else settings
    return document


def is_toy(summary: DataSummary) -> bool:
    """Whether it is a bundled set of one or two numbers a row."""
    return summary.preprocessing is None and summary.feature_shape in ((1,), (2,))


def settings_for(form: str, summary: DataSummary, base: TrainingSettings) -> TrainingSettings:
    if form == "sound":
        return sound_settings(summary, base)
    rows, validation_rows, _ = summary.split_sizes
    if is_toy(summary):
        epochs = min(max(_TOY_STEPS // -(-rows // base.batch_size), 20), _MOST_TOY_EPOCHS)
        return TrainingSettings(
            Adam(_TOY_RATE), base.batch_size, epochs, base.seed, base.device, base.validation
        )
    largest = 64 if form == "images" else 512
    if form == "series":
        largest = min(largest, max(_MOST_ROWS_IN_WINDOWS // summary.feature_shape[0], 32))
    batch_size = min(max(2 ** int(math.log2(max(rows // 256, 1))), 32), largest)
    steps_per_epoch = -(-rows // batch_size)
    wanted = _STEPS_WANTED[form] // steps_per_epoch
    epochs = min(max(wanted, 3), max(60, wanted // 4))
    # Patience is counted in epochs, which are a step or two on a small table.
    patience = max(5 if form == "images" else 10, 150 // steps_per_epoch)
    return TrainingSettings(
        Adam(2e-3 if form == "images" else 3e-3),
        batch_size,
        epochs,
        base.seed,
        base.device,
        base.validation,
        clip_norm=1.0 if form == "series" else None,
        patience=patience if validation_rows >= _FEWEST_TELLING_ROWS[form] else None,
    )
