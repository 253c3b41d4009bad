"""The image half for a backbone without a text tower: queries learnt from the text encoder.

The attribute names are tensor names in released checkpoints.
"""

from math import isqrt

import torch
from torch import nn

from aspectlens.models.encoders.image_backbone import ImageBackbone
from aspectlens.models.lens.region_model import AspectInputs, NamedTensors, RegionModel

MLP_SIZE = 256
KEY_SIZE = 128
NOT_PICTURED_BIAS = 4
SENTIMENT_TEMPERATURE = 4


def _build_mlp(input_size: int, output_size: int, dropout: float) -> nn.Sequential:
    return nn.Sequential(
        nn.Dropout(dropout),
        nn.Linear(input_size, MLP_SIZE),
        nn.GELU(),
        nn.Linear(MLP_SIZE, output_size),
    )


class LearnedQueryModel(RegionModel):
    uses_text_states = True

    def __init__(self, image_backbone: ImageBackbone, text_hidden_size: int) -> None:
        super().__init__(image_backbone)
        self.text_hidden_size, image_size = text_hidden_size, image_backbone.spec.hidden_size
        self.query = _build_mlp(2 * text_hidden_size, KEY_SIZE + 1, dropout=0.2)
        self.region = _build_mlp(image_size, KEY_SIZE, dropout=0.1)
        self.scene = nn.Sequential(nn.Dropout(0.3), nn.Linear(image_size, KEY_SIZE))
        self.neighbours = nn.Conv2d(KEY_SIZE, KEY_SIZE, 3, padding=1, groups=KEY_SIZE)
        self.mood = nn.Sequential(nn.Dropout(0.5), nn.Linear(2 * image_size, 3))
        self.shift = nn.Linear(3 + KEY_SIZE, 3, bias=False)
        nn.init.zeros_(self.shift.weight)

    def project_images(self, features: NamedTensors) -> NamedTensors:
        pooled, patches = features["pooled"], features["patches"]
        keys = self.region(patches)
        grid_side = isqrt(int(patches.shape[1]))
        grid = keys.transpose(1, 2).unflatten(2, (grid_side, grid_side))
        keys = keys + self.neighbours(grid).flatten(2).transpose(1, 2) + self.scene(pooled)[:, None]
        sentiment_logits = self.mood(torch.cat([pooled, patches.mean(1)], -1))
        return {"keys": keys, "sentiment_logits": sentiment_logits / SENTIMENT_TEMPERATURE}

    def build_query_inputs(self, aspects: AspectInputs) -> NamedTensors:
        assert aspects.embeddings is not None
        inputs = {"span_states": aspects.hidden_states, "span_embeddings": aspects.embeddings}
        return {
            name: torch.stack([values[first : last + 1].mean(0) for first, last in aspects.spans])
            for name, values in inputs.items()
        }

    def attend_regions(self, image: NamedTensors, query: NamedTensors) -> NamedTensors:
        # Hidden states carry the context; input embeddings carry the identity of the words.
        normalized = [
            nn.functional.layer_norm(query[name], [self.text_hidden_size])
            for name in ("span_states", "span_embeddings")
        ]
        projected, keys = self.query(torch.cat(normalized, -1)), image["keys"][0]
        scores = projected[:, :-1] @ keys.T / KEY_SIZE**0.5
        logits = torch.cat([scores, projected[:, -1:] + NOT_PICTURED_BIAS], -1)
        log_attention = logits.float().log_softmax(-1)
        # Detached, so that the polarity loss cannot change what the attention means.
        weights = log_attention[:, :-1].exp().detach()
        context = weights @ keys.detach().float().tanh() / KEY_SIZE**0.5
        sentiment = image["sentiment_logits"].detach().float().softmax(-1) - 1 / 3
        shift_inputs = torch.cat([weights.sum(-1, keepdim=True) * sentiment, context], -1)
        return {"log_attention": log_attention, "logit_shifts": self.shift(shift_inputs)}

    def build_sample_inputs(self) -> tuple[NamedTensors, NamedTensors]:
        spec = self.image_backbone.spec
        region_count = spec.count_regions(self.image_backbone.side)
        features = {
            "pooled": torch.ones(1, spec.hidden_size),
            "patches": torch.ones(1, region_count, spec.hidden_size),
        }
        names = ("span_states", "span_embeddings")
        return features, {name: torch.ones(2, self.text_hidden_size) for name in names}
