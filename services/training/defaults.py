"""Default training settings, which depend on the model and the amount of data."""

import math
from dataclasses import replace

from aspectlens.models.base import AspectModel
from aspectlens.models.encoders.hidden_state_cache import get_layers
from aspectlens.models.shared_encoder import find_text_encoders
from aspectlens.services.training.settings import TrainSettings

MIN_STEPS = 40  # A small set gets more epochs to reach this, up to MAX_DEFAULT_EPOCHS.
MAX_DEFAULT_EPOCHS = 20
# Fine-tuning makes enough passes for FINE_TUNING_STEPS, within these limits.
FINE_TUNING_STEPS, MIN_FINE_TUNING_EPOCHS, MAX_FINE_TUNING_EPOCHS = 90, 2, 4
FRESH_EPOCHS = 8
FINE_TUNING_RATE_FACTOR = 0.5
MAX_EXAMPLES_WITH_FROZEN_LAYERS = 5000  # Larger sets fine-tune every layer.


def apply_defaults(
    settings: TrainSettings, model: AspectModel, example_count: int, fresh: bool
) -> TrainSettings:
    batch_size = settings.batch_size or (8 if example_count < 1000 else 16)
    steps_per_epoch = math.ceil(example_count / batch_size)
    factor = 1.0 if fresh else FINE_TUNING_RATE_FACTOR
    rates = model.learning_rates
    encoder_rate = rates.full_encoder if model.config.tuning == "full" else rates.encoder
    frozen_layer_count = settings.frozen_layer_count
    if frozen_layer_count is None:
        layer_counts = [len(get_layers(encoder.model)) for encoder in find_text_encoders(model)]
        freezes_layers = not fresh and example_count < MAX_EXAMPLES_WITH_FROZEN_LAYERS
        frozen_layer_count = min(layer_counts, default=0) // 2 if freezes_layers else 0
    return replace(
        settings,
        batch_size=batch_size,
        epochs=settings.epochs or _compute_default_epochs(steps_per_epoch, fresh),
        encoder_learning_rate=settings.encoder_learning_rate or factor * encoder_rate,
        head_learning_rate=settings.head_learning_rate or factor * rates.heads,
        frozen_layer_count=frozen_layer_count,
    )


def _compute_default_epochs(steps_per_epoch: int, fresh: bool) -> int:
    epochs = min(math.ceil(FINE_TUNING_STEPS / steps_per_epoch), MAX_FINE_TUNING_EPOCHS)
    epochs = FRESH_EPOCHS if fresh else max(epochs, MIN_FINE_TUNING_EPOCHS)
    return max(epochs, min(math.ceil(MIN_STEPS / steps_per_epoch), MAX_DEFAULT_EPOCHS))
