import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from gradloom.core import ComputeGraph, generate, predict
from gradloom.core.base.errors import GradloomError, GraphError
from gradloom.core.exchange.files import write_model
from gradloom.core.graph.generators import find_generator
from gradloom.core.nodes.formula.parser import names_in
from gradloom.core.training.sampling.sampler import Sampler
from tests.core.sampling.drawings import BIAS, DRAWINGS, WEIGHT, decoded, gan, vae

NOISE = np.random.default_rng(1).normal(size=(5, 3)).astype("float32")


@pytest.mark.parametrize("name", DRAWINGS)
def test_samples_are_the_decoder_of_noise_from_the_prior(name):
    draw, *way = DRAWINGS[name]
    sampler = Sampler(draw(*way)._document)
    (noise,) = sampler.noise(7, 3).values()
    assert sampler.model.kind == name[:3]
    assert (noise.min() >= 0) == ("uniform" in name)
    np.testing.assert_allclose(sampler.draw(7, 3).values, decoded(noise), atol=1e-5)
    assert [latent.shape for latent in sampler.model.latents.values()] == [("batch", 3)]


@pytest.mark.parametrize(
    ("scaled", "code"), [("eps", "m + exp(s / 2) * eps"), ("eps * exp(s / 2)", "m + eps")]
)
def test_a_vae_may_be_written_in_formulas(scaled, code):
    g = ComputeGraph("cpu")
    x = g.add_input(("batch", 5), name="x")
    wires = {"m": g.add_node("Dense", x, units=3), "s": g.add_node("Dense", x, units=3)}
    wires["eps"] = g.add_node("RandomNormal", wires["m"])
    for text in (scaled, code) if scaled != "eps" else (code,):
        given = {name: wires[name] for name in names_in(text)}
        wires["eps"] = g.add_node("Formula", expression=text, **given)
    y = g.add_node("Dense", wires["eps"], units=5, bias=False, name="decoder")
    g.add_node("Loss", g.add_node("Formula", y, x, expression="(made - real)^2"))
    sampler = Sampler(g._document)
    (noise,) = sampler.noise(7, 3).values()
    expected = noise @ g["decoder.weight"].value
    np.testing.assert_allclose(sampler.draw(7, 3).values, expected, atol=1e-5)


def test_a_seed_fixes_the_samples_and_a_larger_count_adds_to_them():
    g = gan("plain")
    few, many = generate(g, count=3, seed=5), generate(g, count=1500, seed=5)
    np.testing.assert_allclose(few, many[:3], atol=1e-6)
    assert len(np.unique(many, axis=0)) == 1500
    assert not np.allclose(few, generate(g, count=3, seed=6))


def _onnx_samples(graph, path, generator_only=False):
    runtime = pytest.importorskip("onnxruntime")
    write_model(graph._document, path, "onnx", generator_only=generator_only)
    session = runtime.InferenceSession(path)
    (given,) = session.get_inputs()
    assert given.shape == ["batch", 3]
    return session.run(None, {given.name: NOISE})[0]


@pytest.mark.parametrize("way", [("in a block",), ("score first",), ("reshaped", 4)])
def test_a_gan_exports_as_its_generator(way, tmp_path):
    exported = _onnx_samples(gan(*way), tmp_path / "g.onnx")
    np.testing.assert_allclose(exported, decoded(NOISE), atol=1e-5)


def test_a_decoder_exports_on_request_and_its_export_can_be_sampled(tmp_path):
    g = vae("logits")
    exported = _onnx_samples(g, tmp_path / "d.onnx", generator_only=True)
    np.testing.assert_allclose(exported, decoded(NOISE), atol=1e-5)
    again = generate(ComputeGraph.load(tmp_path / "d.onnx"), count=4, seed=0)
    np.testing.assert_allclose(again, generate(g, count=4, seed=0), atol=1e-5)


@pytest.mark.parametrize("name", ["GAN, in a block", "GAN, rescaled", "VAE, in one block"])
def test_the_pytorch_module_takes_noise(name, tmp_path):
    torch = pytest.importorskip("torch")
    draw, way = DRAWINGS[name]
    write_model(draw(way)._document, tmp_path / "m.py", "pytorch", generator_only=draw is vae)
    names = {"__name__": "m", "__file__": str(tmp_path / "m.py")}
    exec((tmp_path / "m.py").read_text(), names)
    model = names["load_model"]()
    np.testing.assert_allclose(model(torch.tensor(NOISE)).detach(), decoded(NOISE), atol=1e-5)


@pytest.mark.filterwarnings("ignore:The model draws random")
def test_an_imported_model_that_draws_its_own_noise_is_no_constant(tmp_path):
    nodes = [
        helper.make_node("RandomNormal", [], ["z"], shape=[1, 3]),
        helper.make_node("Gemm", ["z", "w", "b"], ["h"]),
        helper.make_node("Sigmoid", ["h"], ["y"]),
    ]
    weights = [numpy_helper.from_array(WEIGHT, "w"), numpy_helper.from_array(BIAS, "b")]
    result = helper.make_tensor_value_info("y", TensorProto.FLOAT, [1, 6])
    model = helper.make_model(helper.make_graph(nodes, "g", [], [result], weights), ir_version=9)
    model.opset_import[0].version = 18
    onnx.save(model, tmp_path / "in.onnx")
    g = ComputeGraph.load(tmp_path / "in.onnx")
    np.testing.assert_allclose(_onnx_samples(g, tmp_path / "out.onnx"), decoded(NOISE), atol=1e-5)
    assert not np.allclose(predict(g, {}), predict(g, {}))


def test_running_a_gan_draws_noise_and_running_a_vae_does_not():
    rows = {"x": np.ones((4, 6), "float32")}
    assert len(np.unique(predict(gan("plain"), rows), axis=0)) == 4
    assert len(np.unique(predict(vae("plain"), rows), axis=0)) == 1


def test_a_conditional_gan_is_given_each_label():
    g = ComputeGraph("cpu")
    label = g.add_input(("batch",), name="label", dtype="int64")
    hot = g.add_node("OneHot", label, classes=3)
    joined = g.add_node("Concat", g.add_node("RandomNormal", hot), hot, axis=1)
    g.add_output(g.add_node("Dense", joined, name="last", units=3, bias=False))
    g.set_input("last.weight", np.eye(6, 3, -3, "float32"))
    samples = Sampler(g._document).draw(30, 0)
    np.testing.assert_array_equal(samples.values, np.eye(3)[samples.conditions["label"]])
    assert set(samples.conditions["label"]) == {0, 1, 2}


@pytest.mark.parametrize("where", ["input", "code", "weights"])
def test_noise_that_only_disturbs_makes_no_generator(where):
    g = ComputeGraph("cpu")

    def noisy(value, place):
        return g.add_node("Add", value, g.add_node("RandomNormal", value)) if place else value

    x, weight = g.add_input(("batch", 6)), g.add_input((3, 6), requires_grad=True)
    code = noisy(g.add_node("Dense", noisy(x, where == "input"), units=3), where == "code")
    redrawn = g.add_node("MatMul", code, noisy(weight, where == "weights"))
    g.add_output(redrawn)
    g.add_node("MeanSquaredError", redrawn, x)
    assert find_generator(g._document.graph) is None


def test_what_cannot_be_sampled_says_why():
    with pytest.raises(GraphError, match="plain autoencoder"):
        generate(ComputeGraph.load("example:autoencoder"), count=1)
    with pytest.raises(GraphError, match="Only a VAE or a GAN"):
        generate(ComputeGraph.load("example:digits"), count=1)
    with pytest.raises(GraphError, match="writes no text"):
        generate(gan("plain"), "Once")
    with pytest.raises(GradloomError, match="Drawing 10,000,000,000,000 samples"):
        generate(gan("plain"), count=10**13)
    with pytest.warns(UserWarning, match="not been trained"):
        assert generate(ComputeGraph.load("example:vae"), count=2).shape == (2, 64)
