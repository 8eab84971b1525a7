"""Writes the functions with which a script's language model reads a text and continues one."""

from gradloom.core.data.encoders.prose import ProseEncoder
from gradloom.core.exchange.pytorch.spelling import literal
from gradloom.core.exchange.pytorch.texts import TOKENIZER

_FUNCTIONS = '''

def encode(text: str) -> list[int]:
    return tokenizer(@name).encode(text, add_special_tokens=False).ids


def windows(text: str) -> TensorDataset:
    """A text to train on: windows of its tokens, each with the same one token on."""
    rows = torch.tensor(encode(text)).unfold(0, WINDOW + 1, WINDOW)
    return TensorDataset(rows[:, :-1], rows[:, 1:])'''
_GENERATE = '''

@torch.no_grad()
def generate(model: Model, prompt: str = "\\n", length: int = 200, temperature: float = 1.0) -> str:
    """The prompt and `length` more tokens. A temperature of 0 always takes the likeliest."""
    tokens = encode(prompt or "\\n")
    for _ in range(length):
        seen = tokens[-WINDOW:]
        # No step sees a later one, so what fills the window changes nothing.
        scores = model(torch.tensor([seen + [0] * (WINDOW - len(seen))]))[0, len(seen) - 1]
        if temperature:
            tokens.append(int(torch.multinomial((scores / temperature).softmax(-1), 1)))
        else:
            tokens.append(int(scores.argmax()))
    return tokenizer(@name).decode(tokens)'''


def language_functions(encoder: ProseEncoder, takes_only_tokens: bool) -> list[str]:
    source = TOKENIZER + "\n" + _FUNCTIONS + f"\n{_GENERATE}" * takes_only_tokens
    window = f"WINDOW = {encoder.steps}  # the most tokens that the model sees at once"
    return ["", "", window, *source.replace("@name", literal(encoder.name)).split("\n")]
