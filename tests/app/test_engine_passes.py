import numpy as np

from gradloom.app.workers.engine import EngineWorker
from gradloom.core import ComputeGraph


def test_a_pass_runs_in_the_mode_that_it_is_given():
    g = ComputeGraph(device="cpu")
    output = g.add_output(g.add_node("Dropout", g.add_input(np.ones(200, np.float32))))
    for training, expected in [(True, [0, 2]), (False, [1])]:
        report = EngineWorker().run_pass(g._document, backward=False, training=training)
        assert np.unique(report.result.values[output.id,]).tolist() == expected
