"""Optimizer groups take turns within a step, as in a hand-written PyTorch loop."""

import re
from dataclasses import replace

import numpy as np
import pytest

from gradloom.core import (
    SGD,
    AdaDelta,
    Adam,
    ComputeGraph,
    DataError,
    Momentum,
    RunError,
    StepDecay,
    analyze,
    fit,
)
from gradloom.core.document.hyperparameters import with_values
from gradloom.core.document.state import Group, TrainingSettings
from gradloom.core.edits import expanding, fragments, grouping
from gradloom.core.edits.optimizer_groups import remove_group, rename_group
from gradloom.core.formats.document_file import decode_document, encode_document
from gradloom.core.lowering.input_binding import named_arrays
from gradloom.core.lowering.lower import lower
from gradloom.core.training.inspection.gradient_check import check_gradient
from gradloom.core.training.trainer import Trainer
from tests.core.training.gans import DATA, ROWS, gan, groups_by_node, ungrouped, weights

TWO = {"discriminator": Adam(0.05, beta1=0.5), "generator": Momentum(0.2)}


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
        "generator": (G, torch.optim.SGD(G.parameters(), 0.1, 0.9), lambda: bce(D(G(z)), ones)),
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
    grouped, plain = gan(random=True, norm=True), ungrouped(gan(random=True, norm=True))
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


def grouped_settings(g, **changes):
    groups = Group("discriminator"), Group("generator", TWO["generator"])
    settings = TrainingSettings(TWO["discriminator"], ROWS, 4, 0, "cpu", 0, groups=groups)
    g._document.training = replace(settings, **changes)
    return g._document.training


def test_the_exported_script_makes_the_same_steps(capsys):
    from tests.core.exchange.pytorch_loading import load, torch

    g, more = gan(norm=True), {"clip_norm": 0.3, "schedule": StepDecay(2, 0.5)}
    g.subgraph("G").configure("last", rate_multiplier=0.5)
    grouped_settings(g, **more)
    model, names = load(g)
    names["train"](model, [[torch.tensor(array) for array in DATA.values()]])
    run = fit(g, DATA, optimizer=TWO, batch_size=ROWS, epochs=4, **more)
    printed = re.findall(r"(?:discriminator|generator) ([\d.]+)", capsys.readouterr().out)
    ours = [loss for epoch in run.epochs for loss in epoch.loss_terms.values()]
    np.testing.assert_allclose(ours, list(map(float, printed)), rtol=1e-3)
    theirs = model.state_dict()
    for name, tensor in load(g)[0].state_dict().items():
        if tensor.is_floating_point():
            np.testing.assert_allclose(tensor, theirs[name], atol=1e-4, err_msg=name)


def test_settings_survive_a_file_and_a_swept_rate_keeps_their_balance():
    settings = grouped_settings(g := gan())
    assert decode_document(encode_document(g._document)).training == settings
    swept = with_values(settings, {"learning_rate": 0.005})
    assert [swept.optimizer_of(name).lr for name in TWO] == [0.005, 0.02]


def test_backward_gives_a_weight_the_gradient_of_its_own_group():
    g, alone = gan(), gan()
    alone.remove("fools")
    alone.configure("fake", group="discriminator")
    for graph in g, alone:
        for name, array in DATA.items():
            graph.set_input(name, array)
        graph.forward()
        graph.backward()
    name = "on real/last.weight"
    np.testing.assert_allclose(g[name].gradient, alone[name].gradient, rtol=1e-6)
    for name in "on real/last.weight", "fake/last.weight":
        assert check_gradient(g._document, g._leaf(name), {}).agrees


def test_a_nan_that_only_the_second_turn_meets_is_traced_and_taken_back():
    g = ComputeGraph(device="cpu")
    first, second = (g.add_input(np.array([1.0]), requires_grad=True, name=n) for n in "ab")
    g.add_node("Loss", first, group="a")
    g.add_node("Loss", g.add_node("Mul", g.add_node("Sqrt", first, name="root"), second), group="b")
    for name in "ab":
        g.configure(name, group=name)
    with pytest.raises(RunError, match=r"step 3.*forward pass, Sqrt 'root' gave NaN"):
        fit(g, None, optimizer=SGD(0.4), batch_size=1, epochs=5)
    assert g["a"].value == pytest.approx(0.2)


def test_a_watched_step_measures_every_group():
    g = gan(norm=True)
    settings, arrays = grouped_settings(g), named_arrays(g._document.graph, DATA)
    measured = Trainer(g._document, arrays, settings, watch=True).advance(1).measurement
    assert {name.split("/")[0] for name, size in measured.update_norms.items() if size} == {
        "fake",
        "on real",
    }
    assert measured.gradient_norms.keys() == measured.update_norms.keys()
    assert {g._document.graph.path_of(name) for name in ("fake", "fools")} <= {
        *measured.node_gradients
    }


def test_edits_that_keep_the_model_keep_its_groups():
    g, twin = gan(), gan()
    document, graph = g._document, g._document.graph
    for each in g, twin:
        fit(each, DATA, optimizer=TWO, batch_size=ROWS, epochs=1)
    grouping.ungroup(document, g["fake"]._record.id)
    expanding.expand(document, graph.find("hidden").id)
    expanding.expand(document, graph.find("fools").id)
    grouping.group(document, graph, [graph.find(name).id for name in ("last", "on fake")])
    rename_group(document, "generator", "artist")
    renamed = {"discriminator": TWO["discriminator"], "artist": TWO["generator"]}
    ours = fit(g, DATA, optimizer=renamed, batch_size=ROWS, epochs=3).losses
    expected = fit(twin, DATA, optimizer=TWO, batch_size=ROWS, epochs=3).losses
    np.testing.assert_allclose(ours, expected, rtol=1e-5)


def test_a_pasted_gan_has_its_groups_and_removing_one_of_two_leaves_none():
    source, target = gan()._document, ComputeGraph()._document
    fragments.insert(target, target.graph, fragments.extract(source, source.graph.nodes), (0, 0))
    assert groups_by_node(target) == groups_by_node(source)
    remove_group(target, "generator")
    assert not groups_by_node(target)
    assert not target.training.groups


def relay():
    """Three groups along one chain, with a lookup, a recurrence and a loop."""
    g = ComputeGraph(device="cpu")
    again, body = g.subgraph("again"), g.subgraph("body")
    for scope in again, body:
        scope.add_argument(None, name="x")
        scope.add_argument((), dtype="int32", name="count")
    again.add_output(
        again.add_node("Less", "count", again.add_node("Constant", value=2, dtype="int32"))
    )
    body.add_output(body.add_node("Tanh", body.add_node("Dense", "x", units=4)))
    body.add_output(body.add_node("ScalarAdd", "count", scalar=1))
    tokens = g.add_input(np.array([[1, 2, 3], [3, 0, 9]]))
    x = g.add_node(
        "GRU", g.add_node("Embedding", tokens, count=30, size=4, group="a"), units=4, group="b"
    )
    start = g.add_node("Constant", value=0, dtype="int32")
    loop = g.add_node("While", x, start, cond="again", body="body", group="c")
    x = g.add_node("Element", loop, index=0)
    for group, kind in zip("abc", ("Exp", "Sigmoid", "Tanh"), strict=True):
        g.add_node("Loss", g.add_node(kind, x), group=group)
    return g


@pytest.mark.parametrize("order", ["abc", "cab"])
def test_a_step_equals_a_whole_pass_for_each_group_in_turn(order):
    g, by_hand = relay(), relay()
    fit(g, None, optimizer=dict.fromkeys(order, SGD(0.5)), batch_size=1, epochs=2)
    lowered = lower(by_hand._document.graph)
    for group in order * 2:
        by_hand.zero_grad()
        by_hand.forward()
        by_hand.backward()
        own = [leaf.name for k, leaf in lowered.leaves.items() if lowered.group_of(k) == group]
        for name, value in {n: by_hand[n].value - 0.5 * by_hand[n].gradient for n in own}.items():
            by_hand.set_input(name, value)
    for key, value in weights(by_hand).items():
        np.testing.assert_allclose(weights(g)[key], value, atol=1e-6)
