"""The families of models that can be drawn. Each is a subclass of `Family`."""

from gradloom.core.base.errors import FileError
from gradloom.core.exchange.hub.config import Config
from gradloom.core.exchange.hub.families.bert import Bert, DistilBert
from gradloom.core.exchange.hub.families.family import Family
from gradloom.core.exchange.hub.families.gpt2 import Gpt2
from gradloom.core.exchange.hub.families.resnet import TimmResNet, TransformersResNet
from gradloom.core.exchange.hub.families.vit import Dinov2, Vit

_BY_MODEL_TYPE: dict[str, type[Family]] = {
    "resnet": TransformersResNet,
    "vit": Vit,
    "dinov2": Dinov2,
    "bert": Bert,
    "distilbert": DistilBert,
    "gpt2": Gpt2,
}
_KNOWN = "Gradloom opens ResNet, ViT, DINOv2, BERT, DistilBERT and GPT-2."


def family_of(config: Config) -> Family:
    kind = config.text("model_type", "")
    if "architecture" in config and kind in ("", "timm_wrapper"):
        return TimmResNet(config)
    if not kind:
        raise FileError(f"Its {config.file} does not say what kind of model it is. {_KNOWN}")
    if kind not in _BY_MODEL_TYPE:
        raise FileError(
            f"It is a model of the family {kind!r:.80}. {_KNOWN} "
            "For any other, open an ONNX export of it."
        )
    config.require(auto_map={}, quantization_config={}, pruned_heads={})
    return _BY_MODEL_TYPE[kind](config)
