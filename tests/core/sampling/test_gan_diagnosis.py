"""Verdicts on small GANs of two blobs: a sound one has no findings, and each fault is named."""

import numpy as np
import pytest

from gradloom.core import SGD, Adam, ComputeGraph, analyze, doctor, fit, generate
from gradloom.core.training.sampling.likeness import likeness

_RNG = np.random.default_rng(0)
DATA = {"real": (_RNG.choice([-2, 2], (512, 1)) + 0.4 * _RNG.normal(size=(512, 2))).astype("f")}
USUAL = Adam(1e-3, beta1=0.5)


def blob_gan(last=None, shares=True, grouped=True, loudness=1):
    g = ComputeGraph("cpu")
    for name, width in (("G", 2), ("D", 1)):
        block = g.subgraph(name)
        hidden = block.add_node("Dense", block.add_argument(None), units=32)
        result = block.add_node(
            "Dense", block.add_node("LeakyReLU", hidden, alpha=0.2), units=width
        )
        block.add_output(block.add_node(last, result) if last and name == "G" else result)
    maker, critic = ("generator", "discriminator") if grouped else ("", "")
    real = g.add_input(("batch", 2), name="real")
    noise = g.add_node("ScalarMul", g.add_node("RandomNormal", real), scalar=loudness)
    fake = g.add_node("Call", noise, subgraph="G", group=maker)
    g.add_output(fake)
    on_real, on_fake = (
        g.add_node("Call", rows, subgraph="D", share_weights=shares, group=critic)
        for rows in (real, fake)
    )
    zeros = g.add_node("Iota", shape=("batch", 1), axis=1)
    ones = g.add_node("ScalarAdd", zeros, scalar=1)
    for scores, target, group in (
        (on_real, ones, critic),
        (on_fake, zeros, critic),
        (on_fake, ones, maker),
    ):
        g.add_node("BinaryCrossEntropyWithLogits", scores, target, group=group)
    return g


def codes(findings):
    return {f.code for cause in findings for f in (cause, *cause.symptoms)}


def trained(graph, optimizer=USUAL, epochs=250, **settings):
    return fit(graph, DATA, optimizer=optimizer, batch_size=64, epochs=epochs, **settings)


def test_the_distance_is_0_for_the_same_distribution_and_1_for_the_mean():
    first, second = DATA["real"][:256], DATA["real"][256:]
    assert likeness(first, second) == pytest.approx((0, 1, 1, 1), abs=0.07)
    assert likeness(np.tile(second.mean(0), (256, 1)), second).distance == pytest.approx(1)
    assert likeness(first[first[:, 0] > 0], second).coverage == pytest.approx(0.5, abs=0.07)


def test_a_sound_gan_has_no_findings_no_score_and_no_best_epoch():
    g = blob_gan()
    assert not analyze(g, DATA).findings
    with pytest.warns(UserWarning, match="patience is ignored"):
        run = trained(g, validation=0.2, patience=2)
    assert (run.verdict, run.findings, run.validation) == ("learned", [], {})
    assert len(run.epochs) == 250
    assert not run.has_diverged
    assert 0.3 < (generate(g, count=400, seed=0)[:, 0] > 0).mean() < 0.7


def test_a_short_run_is_not_blamed():
    run = trained(blob_gan(), epochs=5)
    assert (run.verdict, run.findings) == ("too short", [])


@pytest.mark.parametrize(
    ("code", "drawing", "optimizer"),
    [
        ("output-range", {"last": "Tanh"}, USUAL),
        ("unshared-weights", {"shares": False}, USUAL),
        ("mode-collapse", {"loudness": 1e-5}, USUAL),
        ("discriminator-wins", {}, {"discriminator": Adam(0.02), "generator": SGD(1e-7)}),
        ("diverged", {}, Adam(30)),
    ],
)
def test_a_fault_is_named(code, drawing, optimizer):
    run = trained(blob_gan(**drawing), optimizer, epochs=100)
    assert run.verdict in ("did not learn", "learned little")
    assert code in codes(run.findings)


def test_the_doctor_leaves_a_sound_gan_alone():
    report = doctor(blob_gan(), DATA, optimizer=USUAL, batch_size=64, epochs=250, seconds=600)
    assert (report.verdict, report.edits, report.causes) == ("learned", [], [])


@pytest.mark.parametrize(
    ("code", "drawing", "optimizer"),
    [
        ("output-range", {"last": "Sigmoid"}, USUAL),
        ("one-optimizer", {"grouped": False}, USUAL),
    ],
)
def test_the_doctor_cures_a_faulty_gan(code, drawing, optimizer):
    g = blob_gan(**drawing)
    report = doctor(g, DATA, optimizer=optimizer, batch_size=64, epochs=250, seconds=600)
    assert report.causes[0].code == code
    assert report.after["distance"] < report.before["distance"]
    assert fit(report.graph, DATA, **report.settings).verdict == "learned"
