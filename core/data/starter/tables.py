"""The plain starters for rows: a small table's, and the autoencoder."""

import math

from gradloom.core.data.starter.chain import Chain, layer_width


def add_dense(chain: Chain, shape: tuple[int, ...], rows: int) -> None:
    if len(shape) > 1:
        chain.add("Flatten", "flatten")
    chain.add_hidden("hidden1", layer_width(rows) * (2 if math.prod(shape) > 100 else 1))
    chain.add_hidden("hidden2", layer_width(rows))


def add_autoencoder(chain: Chain, shape: tuple[int, ...], rows: int) -> None:
    size = math.prod(shape)
    width = min(max(2 * size, 16), 2 * layer_width(rows))
    if len(shape) > 1:
        chain.add("Flatten", "flatten")
    chain.add_hidden("encoder", width)
    chain.add("Dense", "code", units=min(max(size // 3, 1), 32))
    chain.add_hidden("decoder", width)
    chain.add("Dense", "rebuilt", units=size)
    if len(shape) > 1:
        chain.add("Reshape", "reshape", shape=(-1, *shape))
