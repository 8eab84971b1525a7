"""Two ways through each lesson: the one that its hints give, and one that a learner might find.

A solution is a generator that yields whenever it has done a step. What it asserts on the way is
what the lesson's text says will happen.
"""

from dataclasses import replace

import pytest

from gradloom.core import Adam, ComputeGraph, analyze
from gradloom.core.data import load_dataset
from gradloom.core.edits.rewiring import change_type, dissolve
from gradloom.core.teaching.checking import check_goals
from gradloom.core.teaching.results import Observed, advanced
from gradloom.core.training.trainer import Trainer


class Learner:
    """Edits and trains a lesson's document, and keeps what the window would have seen."""

    def __init__(self, document):
        self.document, self.observed = document, Observed()
        self.graph = ComputeGraph._around(document, "cpu")

    def follow(self, solution):
        """Each step must wait for the learner's work, and then be done. The last only sums up."""
        steps = self.document.lesson.steps
        solving = solution(self)
        for step in steps[:-1]:
            assert self._unmet_goals(), f"'{step.title}' was done before it began"
            next(solving)
            assert not self._unmet_goals(), step.title
            self.observed = Observed()
        assert list(solving) == []

    def _unmet_goals(self):
        """Check the current step, and move on if it is done."""
        document, progress = self.document, self.document.lesson_progress
        results = check_goals(document, self.observed, chosen=lambda at, _: at == progress.step)
        document.lesson_progress = advanced(document.lesson, progress, results)
        is_done = document.lesson_progress.step > progress.step
        return [] if is_done else [(r.text, r.reason) for r in results if not r.met]

    def press(self, action):
        self.observed = replace(self.observed, actions=self.observed.actions | {action})

    def add(self, source, *types, **settings):
        """Splice nodes into the wires from `source`, as Tab does. Returns the last."""
        for node_type in types:
            wires = [edge for edge in self.graph.edges if edge.source == source]
            source = self.graph.add_node(node_type, source, **settings).name
            for wire in wires:
                self.graph.connect(source, wire.target, wire.port)
        return source

    def change_type(self, name, node_type):
        change_type(self.document, self.graph[name].id, node_type)

    def dissolve(self, name):
        dissolve(self.document, [self.graph[name].id])

    def set_training(self, **settings):
        self.document.training = replace(self.document.training, **settings)

    def set_optimizer(self, **settings):
        self.set_training(optimizer=replace(self.document.training.optimizer, **settings))

    def reset(self):
        self.document.reset_training()

    def train(self, **settings):
        """Returns the figures of the epoch that is kept."""
        document = self.document
        data = load_dataset(document) if document.data_source else {}
        trainer = Trainer(document, data, replace(document.training, device="cpu", **settings))
        for _ in trainer.run():
            pass
        result = trainer.result()
        document.adopt(trainer.learned(is_last=True))
        self.observed = Observed(
            self.observed.actions | {"train"}, result.verdict.kind, tuple(result.findings)
        )
        return result.kept_epoch

    def problems(self):
        return [finding.code for finding in analyze(self.graph).findings]

    def run_backward(self):
        self.graph.zero_grad()
        self.graph.forward()
        self.graph.backward()
        self.press("backward")

    def numbers(self, part, *names):
        return [getattr(self.graph[name], part).item() for name in names]


def neuron(learner):
    learner.add("points", "Dense", units=1)
    yield
    learner.graph.add_node("BinaryCrossEntropy", "probability", "answer")
    yield
    assert 0.8 < learner.train().score < 0.9
    yield
    learner.press("next_mistake")
    assert learner.train(epochs=50).score < 0.9
    yield


def neuron_with_the_wrong_loss_mended(learner):
    learner.add("points", "Dense", units=1)
    yield
    learner.graph.add_node("BinaryCrossEntropyWithLogits", "probability", "answer")
    assert learner.problems() == ["double-softmax"]
    learner.graph.apply_fix(analyze(learner.graph).findings[0])
    yield
    learner.train()
    yield
    learner.press("next_mistake")
    yield


def hidden_layers(learner, activation="ReLU", units=8):
    assert learner.train().validation_score < 0.7
    yield
    hidden = learner.add("points", "Dense")
    assert learner.train().validation_score < 0.7
    assert "no-nonlinearity" in learner.problems()
    yield
    learner.add(hidden, activation)
    learner.train()
    yield
    learner.graph.configure(hidden, units=units)
    learner.train()
    yield


def hidden_layers_with_tanh(learner):
    yield from hidden_layers(learner, "Tanh", units=6)


def backpropagation(learner):
    learner.graph.forward()
    learner.press("forward")
    assert learner.numbers("value", "hidden", "guess", "loss") == [2, 6, 16]
    yield
    learner.run_backward()
    assert learner.numbers("gradient", "guess", "w2") == [-8, -16]
    assert learner.graph["w1"].gradient is None
    yield
    learner.dissolve("gate")
    learner.run_backward()
    assert learner.numbers("gradient", "hidden", "w1") == [-24, -96]
    yield
    learner.train(epochs=1)
    learner.graph.forward()
    assert learner.numbers("value", "w1", "w2") == pytest.approx([0.692, 3.032])
    assert learner.graph.get_loss() == pytest.approx(2.6, abs=0.05)
    yield
    learner.train(epochs=5)
    yield


def backpropagation_by_rewiring(learner):
    learner.press("forward")
    yield
    learner.press("backward")
    yield
    learner.graph.connect("hidden", "guess")
    learner.press("backward")
    yield
    learner.train(epochs=2)
    yield
    learner.train()
    yield


def learning_rate(learner, optimizer=None):
    assert learner.train().loss == pytest.approx(2.3, abs=0.05)
    yield
    learner.set_optimizer(lr=10)
    learner.train()
    yield
    learner.reset()
    learner.set_optimizer(lr=0.3)
    if optimizer:
        learner.set_training(optimizer=optimizer)
    learner.train()
    yield


def learning_rate_with_adam(learner):
    yield from learning_rate(learner, Adam(0.003))


def vanishing_gradients(learner, cure=None):
    assert learner.train().validation_score < 0.2
    yield
    learner.press("backward")
    yield
    for number in range(1, 6):
        if cure:
            learner.add(f"layer {number}", cure)
        else:
            learner.change_type(f"activation {number}", "ReLU")
    learner.reset()
    learner.train()
    yield


def vanishing_gradients_with_batch_norm(learner):
    yield from vanishing_gradients(learner, "BatchNorm")


def overfitting(learner):
    assert learner.train().loss < 0.1
    yield
    learner.set_training(patience=20)
    learner.reset()
    learner.train()
    yield
    learner.set_training(patience=None)
    learner.set_optimizer(weight_decay=0.01)
    learner.reset()
    assert learner.train().score < 1
    yield


def overfitting_with_a_small_network(learner):
    learner.train()
    yield
    learner.reset()
    learner.train(epochs=15)
    yield
    learner.graph.configure("first", units=4)
    learner.graph.configure("second", units=4)
    learner.reset()
    learner.train(epochs=100)
    yield


def convolutions(learner):
    assert 0.4 < learner.train().validation_score < 0.65
    yield
    maps = learner.add("image", "Conv2D", "ReLU")
    learner.train()
    yield
    learner.add(maps, "GlobalMaxPool")
    learner.train()
    yield


def convolutions_in_two_layers(learner):
    learner.train(epochs=1)
    yield
    maps = learner.add("image", "Conv2D", "ReLU", "MaxPool2D")
    learner.train()
    yield
    maps = learner.add(maps, "Conv2D", filters=8)
    learner.add(maps, "ReLU", "MaxPool2D")
    learner.train()
    yield


def autoencoders(learner, *squashing):
    assert learner.train().validation_score < 0.06
    yield
    code = learner.add("features", "Dense", units=8)
    learner.add(code, *squashing)
    assert learner.train().validation_score < 0.14
    yield
    learner.graph.configure(code, units=2)
    learner.train()
    yield


def autoencoders_with_a_bounded_code(learner):
    yield from autoencoders(learner, "Tanh")


def attention(learner):
    assert learner.train().validation_score < 0.5
    yield
    looking = learner.add("steps", "MultiHeadAttention")
    assert learner.train().validation_score > 0.995
    assert "future-leak" in learner.problems()
    yield
    learner.graph.configure(looking, causal=True)
    learner.reset()
    learner.train()
    yield


def attention_with_a_shortcut(learner):
    learner.train(epochs=1)
    yield
    looking = learner.add("steps", "MultiHeadAttention", heads=2)
    learner.graph.connect("steps", learner.add(looking, "Add"), 1)
    learner.train()
    yield
    learner.graph.configure(looking, causal=True)
    learner.reset()
    learner.train()
    yield


SOLUTIONS = {
    "neuron": (neuron, neuron_with_the_wrong_loss_mended),
    "hidden-layers": (hidden_layers, hidden_layers_with_tanh),
    "backpropagation": (backpropagation, backpropagation_by_rewiring),
    "learning-rate": (learning_rate, learning_rate_with_adam),
    "vanishing-gradients": (vanishing_gradients, vanishing_gradients_with_batch_norm),
    "overfitting": (overfitting, overfitting_with_a_small_network),
    "convolutions": (convolutions, convolutions_in_two_layers),
    "autoencoders": (autoencoders, autoencoders_with_a_bounded_code),
    "attention": (attention, attention_with_a_shortcut),
}
