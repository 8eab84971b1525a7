"""The Samples panel, over real workers."""

import numpy as np

from gradloom.app.generation.samples.panel import SamplesPanel
from gradloom.core.previews.samples.records import SamplePoints
from gradloom.core.training.sampling.sampler import Sampler


def test_samples_follow_the_seed_are_saved_and_lie_over_real_points(launch, tmp_path):
    editor = launch()
    editor.open("example:gan")
    panel = editor.window.findChild(SamplesPanel, "samples")

    def shown():
        editor.wait(lambda: panel.query.is_current and panel.query.answer is not None)
        return panel.query.answer.shown

    first = shown().images
    editor.trigger("draw_samples")
    assert not np.array_equal(first, shown().images)
    expected = Sampler(editor.workspace.document).draw(64, panel.seed.value()).values
    np.testing.assert_allclose(shown().images.reshape(64, 64), 255 * expected, atol=0.51)
    panel._save(tmp_path / "s.npy")
    editor.wait((tmp_path / "s.npy").exists)
    np.testing.assert_allclose(np.load(tmp_path / "s.npy"), expected, atol=1e-6)

    editor.open("example:spirals")
    editor.wait(lambda: editor.workspace.data is not None)
    assert not panel.applies()
    editor.trigger("new_vae")
    editor.wait(lambda: isinstance(shown(), SamplePoints) and len(shown().real) > 0)
    assert (shown().x.name, shown().made.shape) == ("x", (600, 2))
    assert not panel.plane.grab().isNull()
