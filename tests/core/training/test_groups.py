"""Optimizer groups take turns within a step, as in a hand-written PyTorch loop."""

import numpy as np
import pytest

from gradloom.core import SGD, AdaDelta, Adam, ComputeGraph, DataError, RMSprop, analyze, fit
from tests.core.training.gans import DATA, ROWS, gan, weights

TWO = {"discriminator": Adam(0.05, beta1=0.5), "generator": RMSprop(0.02)}


def torch_twin(torch, g, call):
    nn = torch.nn
    hidden, last = (g[f"{call}/{name}.weight"].value for name in ("hidden", "last"))
    net = nn.Sequential(
        nn.Linear(*hidden.shape, bias=False), nn.BatchNorm1d(5), nn.Tanh(), nn.Linear(*last.shape)
    )
    net[0].weight.data, net[3].weight.data = torch.tensor(hidden.T), torch.tensor(last.T)
    net[3].bias.data = torch.tensor(g[f"{call}/last.bias"].value)
    return net


@pytest.mark.parametrize("order", [list(TWO), list(TWO)[::-1]])
def test_the_steps_are_those_of_a_pytorch_loop(order):
    torch = pytest.importorskip("torch")
    g, bce = gan(norm=True), torch.nn.functional.binary_cross_entropy_with_logits
    g.configure("fake", rate_multiplier=0.5)
    G, D = torch_twin(torch, g, "fake"), torch_twin(torch, g, "on real")  # noqa: N806
    real, z, ones = torch.tensor(DATA["real"]), torch.tensor(DATA["z"]), torch.ones(ROWS, 1)
    turns = {
        "discriminator": (
            D,
            torch.optim.Adam(D.parameters(), 0.05, (0.5, 0.999)),
            lambda: bce(D(real), ones) + bce(D(G(z).detach()), 0 * ones),
        ),
        "generator": (G, torch.optim.RMSprop(G.parameters(), 0.01), lambda: bce(D(G(z)), ones)),
    }
    optimizer = {name: TWO[name] for name in order}
    run = fit(g, DATA, optimizer=optimizer, batch_size=ROWS, epochs=6, clip_norm=0.3)
    for epoch in run.epochs:
        assert list(epoch.loss_terms) == order
        assert epoch.loss == pytest.approx(sum(epoch.loss_terms.values()))
        for name in order:
            net, own, loss_of = turns[name]
            own.zero_grad()
            (loss := loss_of()).backward()
            torch.nn.utils.clip_grad_norm_(net.parameters(), 0.3)
            own.step()
            assert epoch.loss_terms[name] == pytest.approx(loss.item(), rel=1e-4)
    for call, net in (("fake", G), ("on fake", D)):
        expected = net[0].weight.detach().numpy().T
        np.testing.assert_allclose(g[f"{call}/hidden.weight"].value, expected, atol=1e-4)


def test_turns_share_their_noise_and_move_the_statistics_once():
    grouped, plain = gan(random=True, norm=True), gan(random=True, norm=True)
    for name in ("spots real", "spots fake", "fools", "fake", "on real", "on fake"):
        plain.configure(name, group="")
    runs = [fit(g, DATA, optimizer=SGD(0), batch_size=4, epochs=2) for g in (grouped, plain)]
    np.testing.assert_allclose(runs[0].losses, runs[1].losses, rtol=1e-6)
    np.testing.assert_equal(weights(grouped), weights(plain))


def test_a_saved_run_resumes_exactly(tmp_path):
    whole, half = gan(random=True, norm=True), gan(random=True, norm=True)
    expected = fit(whole, DATA, optimizer=TWO, batch_size=4, epochs=4).losses
    losses = fit(half, DATA, optimizer=TWO, batch_size=4, epochs=2).losses
    half.save(tmp_path / "gan.gradloom")
    half = ComputeGraph.load(tmp_path / "gan.gradloom", "cpu")
    assert losses + fit(half, DATA, optimizer=TWO, batch_size=4, epochs=2).losses == expected
    np.testing.assert_equal(weights(half), weights(whole))


def test_another_type_of_optimizer_restarts_only_its_own_moments():
    g = gan()
    for generator in Adam(), AdaDelta():
        fit(g, DATA, optimizer={**TWO, "generator": generator}, batch_size=ROWS, epochs=2)
    ages = {(held.optimizer, held.steps) for held in g._document.moments.values()}
    assert ages == {("", 4), ("AdaDelta", 2)}


@pytest.mark.parametrize(
    ("optimizer", "words"),
    [({"generator": SGD()}, "one entry for each"), ({**TWO, "generator": 0.1}, "such as Adam")],
)
def test_wrong_optimizers_are_refused(optimizer, words):
    with pytest.raises(DataError, match=words):
        fit(gan(), DATA, optimizer=optimizer, batch_size=4, epochs=1)


def regroup(**groups):
    return lambda g: [g.configure(n.replace("_", " "), group=to) for n, to in groups.items()]


def faults(g):
    return [finding for finding in analyze(g).findings if "group" in finding.code]


@pytest.mark.parametrize(
    ("spoil", "code"),
    [
        (regroup(fake=""), "no-group"),
        (regroup(fake="genrator"), "no-group"),
        (regroup(fake="", on_real="", on_fake=""), "no-group"),
        (regroup(fools=""), "no-group"),
        (regroup(spots_fake=""), "no-group"),
        (regroup(spots_real="", spots_fake="", fools=""), "no-group"),
        (regroup(on_fake="generator"), "two-groups"),
        (regroup(fake="discriminator"), "group-unreached"),
        (regroup(spots_real="generator"), "group-unreached"),
        (lambda g: g.connect("on real", "fools"), "group-unreached"),
        (lambda g: g.connect(g.add_node("Detach", "fake"), "on fake"), "group-unreached"),
    ],
)
def test_a_fault_is_found_and_its_fix_gives_the_sound_gan(spoil, code):
    def setup(g):
        wires = {(edge.source, edge.target, edge.port) for edge in g.edges}
        return wires, {node.name: node.settings for node in g}

    g = gan()
    assert not faults(g)
    spoil(g)
    assert {finding.code for finding in faults(g)} == {code}
    for finding in faults(g):
        g.apply_fix(finding)
    assert setup(g) == setup(gan())
