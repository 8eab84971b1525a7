"""From a text file to a trained language model, its scores, its faults and its exports."""

import json
import runpy
from collections import Counter
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from tokenizers import Tokenizer

from gradloom.core.data import load_dataset
from gradloom.core.data.prose import prose_of
from gradloom.core.data.starter import gpt
from gradloom.core.data.tales import tales
from gradloom.core.formats.document_file import load_document, save_document
from gradloom.core.sweeps.start import sweep_metric

TEXT = prose_of(tales(900).columns[0]).data.decode()[:4000]


def result(gradloom, *arguments):
    run = gradloom(*arguments, "--json")
    assert run.status == 0, run.err
    return json.loads(run.out)


@pytest.fixture
def starter(gradloom, monkeypatch):
    monkeypatch.setattr(gpt, "_SIZES", {0: gpt._Size(1, 16, 1e-2)})
    Path("tales.txt").write_text(TEXT)
    made = result(gradloom, "new", "tales.txt", "--window", "16", "--out", "start.json")
    assert (made["task"], made["window"]) == ("language", 16)
    document = load_document("start.json")
    document.training = replace(document.training, epochs=2, steps_per_epoch=60)
    save_document(document, "start.json")
    return document


def test_the_starter_learns_and_its_scores_are_those_of_its_export(gradloom, starter):
    run = result(gradloom, "train", "start.json", "--out", "model.json")
    assert (run["steps"], run["verdict"], run["findings"]) == (120, "learned", [])
    scores = result(gradloom, "evaluate", "model.json")
    assert scores["loss"] == pytest.approx(run["validation"]["loss"], rel=1e-4)

    result(gradloom, "convert", "model.json", "model.onnx")
    session = onnxruntime.InferenceSession("model.onnx")
    tokenizer = Tokenizer.from_str(session.get_modelmeta().custom_metadata_map["tokenizer.text"])
    seen, held = (np.array(tokenizer.encode(part).ids) for part in (TEXT[:3600], TEXT[3600:]))
    before, actual = (held[n : 384 + n].reshape(-1, 16) for n in (0, 1))
    (logits,) = session.run(None, {"tokens": before})
    given = np.take_along_axis(logits, actual[..., None], -1)[..., 0]
    loss = (np.log(np.exp(logits.astype(float)).sum(-1)) - given).mean()
    assert scores["perplexity"] == pytest.approx(np.exp(loss), rel=1e-4)
    assert scores["accuracy"] == pytest.approx((logits.argmax(-1) == actual).mean(), abs=0.003)
    (short,) = session.run(None, {"tokens": before[:1, :3]})
    np.testing.assert_allclose(short, logits[:1, :3], atol=1e-4)

    singles, pairs, size = Counter(seen), Counter(pairwise(seen)), logits.shape[-1]
    shares = {n: (singles[n] + 1) / (len(seen) + size) for n in range(size)}
    steps = list(zip(before.flat, actual.flat, strict=True))
    firsts = Counter(seen[:-1])
    for name, chances in {
        "constant": [shares[b] for _, b in steps],
        "linear": [(pairs[a, b] + shares[b]) / (firsts[a] + 1) for a, b in steps],
    }.items():
        assert scores["baselines"][name]["log_loss"] == pytest.approx(-np.log(chances).mean())

    Path("other.txt").write_text("Ωnce there was a fox.")
    other = result(gradloom, "evaluate", "model.json", "other.txt")
    assert other["tokens"] == 16
    assert "lacks 1 character" in other["warnings"][0]
    for command, advice in (("predict", "use generate"), ("explain", "Write panel")):
        assert advice in gradloom(command, "model.json", "other.txt").err


def test_runs_and_sweeps_go_by_perplexity(gradloom, starter):
    result(gradloom, "train", "start.json", "--out", "model.json")
    curves = load_document("model.json").curves
    assert curves.leading_metric == sweep_metric(starter, load_dataset(starter)) == "perplexity"
    assert curves.validation_headline.last == pytest.approx(np.exp(curves.validation_loss.last))


def test_an_untrained_model_writes_with_a_warning(gradloom, starter):
    written = result(gradloom, "generate", "start.json", "--prompt", "On", "--length", "3")
    assert len(written["text"]) == 5
    assert "not been trained" in written["warnings"][0]


def test_the_pytorch_script_reads_and_writes_text(gradloom, starter):
    pytest.importorskip("torch")
    result(gradloom, "convert", "start.json", "model.py")
    script = runpy.run_path(str(Path("model.py").absolute()))
    model = script["load_model"]()
    text = script["generate"](model, "Once", 20, 0)
    assert (text[:4], len(text)) == ("Once", 24)
    before, after = script["windows"](TEXT)[:2]
    assert after[:, :-1].equal(before[:, 1:])
    assert model.loss(*script["stand_in_data"]()).isfinite()


def test_a_gpt_without_its_mask_is_not_trusted_and_the_doctor_masks_it(gradloom, starter):
    unmasked = Path("start.json").read_text().replace('"causal": true', '"causal": false')
    Path("leak.json").write_text(unmasked)
    run = result(gradloom, "train", "leak.json", "--out", "model.json")
    assert run["verdict"] == "too good to trust"
    assert [finding["code"] for finding in run["findings"]] == ["future-leak"]
    visit = gradloom("doctor", "model.json", "--seconds", "1", "--out", "cured.json", "--json")
    report = json.loads(visit.out)
    assert (report["verdict"], report["edits"][0]) == ("too good to trust", "Make it causal")
    assert result(gradloom, "check", "cured.json")["findings"] == []


def test_a_trained_model_keeps_its_tokenizer_for_another_text_and_window(gradloom, starter):
    result(gradloom, "train", "start.json", "--epochs", "1", "--out", "model.json")
    document = load_document("model.json")
    Path("other.txt").write_text("abc cab\n" * 60)
    document.data_source = replace(
        document.data_source, origin=Path("other.txt").absolute(), window=8
    )
    assert load_dataset(document).preprocessing.labels == starter.preprocessing.labels


def test_the_task_settles_whether_a_file_is_text_or_a_table(gradloom):
    Path("sums.csv").write_text("".join(f"{n},{n + 1},{2 * n + 1}\n" for n in range(60)))
    made = result(gradloom, "new", "sums.csv", "--task", "language", "--out", "a.json")
    assert made["task"] == "language"
    assert sum(load_dataset(load_document("a.json")).summary.token_counts) == 526
    Path("rows.txt").write_text("mood, sky\n" + "so glad, it is blue.\nso sad, it is grey.\n" * 20)
    assert result(gradloom, "new", "rows.txt", "--out", "b.json")["task"] == "language"
    made = result(gradloom, "new", "rows.txt", "--target", "mood", "--out", "c.json")
    assert made["task"] == "classification"
    np.save("array.npy", np.ones((9, 9)))
    refusal = gradloom("new", "array.npy", "--task", "language", "--out", "d.json").err
    assert "takes running text" in refusal
