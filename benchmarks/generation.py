"""Times greedy text from distilgpt2 beside transformers, both with a key-value cache.

Once their texts agree they take turns. Each figure is the median over the rounds, in tokens a
second, of whole calls, which include reading the prompt.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial

import torch
import transformers

from benchmarks.contenders import wait_until_idle
from benchmarks.tables import print_table
from gradloom.core import ComputeGraph, generate
from gradloom.core.engine.cpu.thread_pool import thread_count
from gradloom.core.exchange.hub.download import downloaded

MODEL = "distilbert/distilgpt2"
SENTENCE = "It was the best of times, it was the worst of times."
REPEATS = 1, 50
"""Of the sentence, for each prompt."""


def seconds_of(call: Callable[[], str]) -> float:
    wait_until_idle()
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--length", type=int, default=100, help="The tokens to add.")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    torch.set_num_threads(thread_count())
    folder, graph = downloaded(MODEL), ComputeGraph.load(f"hf:{MODEL}", "cpu")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    peer = transformers.AutoModelForCausalLM.from_pretrained(folder)

    def peer_ids(prompt: str) -> torch.Tensor:
        return peer.generate(
            **tokenizer(prompt, return_tensors="pt"),
            max_new_tokens=options.length,
            do_sample=False,
            pad_token_id=tokenizer.eos_token_id,
        )[0]

    def peer_text(prompt: str) -> str:
        return tokenizer.decode(peer_ids(prompt), skip_special_tokens=True)

    rows = []
    for repeats in REPEATS:
        prompt = " ".join([SENTENCE] * repeats)
        ours = partial(generate, graph, prompt, length=options.length, temperature=0)
        read, ids = len(tokenizer.encode(prompt)), peer_ids(prompt)
        if ours() != tokenizer.decode(ids, skip_special_tokens=True):
            raise SystemExit(f"The texts after {read} tokens differ.")
        seconds: list[tuple[float, float]] = []
        for _ in range(options.rounds):
            generate(graph, "Another text", length=1)  # or the cache would hold the prompt
            seconds.append((seconds_of(ours), seconds_of(partial(peer_text, prompt))))
        speeds = [
            (len(ids) - read) / statistics.median(each) for each in zip(*seconds, strict=True)
        ]
        rows.append([str(read), str(len(ids) - read), *(f"{speed:.1f}" for speed in speeds)])
    titles = "Prompt tokens", "New tokens", "Gradloom", "transformers"
    print_table(f"Tokens a second on {thread_count()} threads", titles, rows)


if __name__ == "__main__":
    main()
