"""`gradloom generate` with a language model."""

import json

from gradloom.core import generate
from tests.core.generation.language_models import language_model, lstm


def test_the_terminal_gets_harmless_text_and_json_the_exact_one(gradloom):
    graph = language_model(lstm)
    graph.save("model.json")
    expected = generate(graph, "a\x1b", length=40, temperature=3, top_k=9, seed=4)
    asked = "generate", "model.json", "--prompt", "a\x1b", "--length", 40, "--temperature", 3
    assert "\x1b" in expected[2:]
    printed = gradloom(*asked, "--top-k", 9, "--seed", 4)
    assert (printed.status, printed.out) == (0, expected.replace("\x1b", "\\x1b") + "\n")
    first = json.loads(gradloom(*asked, "--json").out)
    assert first["text"] == generate(graph, "a\x1b", length=40, temperature=3, seed=first["seed"])
    assert "never seen 'Z'" in gradloom("generate", "model.json", "--prompt", "Z").err
    refused = gradloom("generate", "model.json", "--temperature", -1)
    assert refused.status == 2
    assert "The temperature must be a number of 0 or more" in refused.err
