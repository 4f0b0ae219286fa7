"""The class of model that each config describes."""

from emb2emb_fast.autoencoders.base import AutoencoderModule
from emb2emb_fast.models.base import Model
from emb2emb_fast.models.config import DenoisingConfig, ModelConfig, PairConfig, StyleConfig
from emb2emb_fast.models.denoising import DenoisingModel
from emb2emb_fast.models.pairs import Emb2EmbModel, PairModel
from emb2emb_fast.models.styles import FillingModel, StyleModel, TransducerModel
from emb2emb_fast.models.vocabulary import Vocabulary

CONFIGS: dict[str, type[ModelConfig]] = {
    "autoencoder": ModelConfig,
    "styles": StyleConfig,
    "pairs": PairConfig,
    "denoising": DenoisingConfig,
}


def build_model(config: ModelConfig, autoencoder: AutoencoderModule, vocabulary: Vocabulary) -> Model:
    """With untrained networks around the autoencoder."""
    if isinstance(config, StyleConfig) and config.components.transducer:
        return TransducerModel(config, autoencoder, vocabulary)
    if isinstance(config, StyleConfig):
        return (FillingModel if config.components.language_model else StyleModel)(config, autoencoder, vocabulary)
    if isinstance(config, PairConfig):
        return (Emb2EmbModel if config.system == "emb2emb" else PairModel)(config, autoencoder, vocabulary)
    if isinstance(config, DenoisingConfig):
        return DenoisingModel(config, autoencoder, vocabulary)
    return Model(config, autoencoder, vocabulary)
