"""A bias on attention scores, from a vision-language backbone's phrase-patch similarity.

The papers learn their text-image alignment from thousands of labelled pairs. The public boxes
cover a few hundred images, too few to learn it for arbitrary words.
B examples, Q queries, R regions, D embedding size.
"""

from math import isqrt

import torch
from torch import Tensor, nn

from aspectlens.models.encoders.image_backbone import ImageBackbone
from aspectlens.models.encoders.image_spec import SIGLIP_BACKBONE
from aspectlens.models.layers.adjective_nouns import load_pair_embeddings

SIMILARITY_SCALE = 20  # Brings SigLIP's cosine similarities to about unit variance.
# Of a region, its 3x3 neighbourhood, the pooled image, the best region and the mean region. These
# and the bias are near a fit of the region loss on the train split of `recipes.grounding`.
INITIAL_WEIGHTS = (2.0, 3.5, 0.6, 1.8, -6.0)
INITIAL_BIAS = -8.3


class PhrasePrior(nn.Module):
    mean_prompt: Tensor

    def __init__(self, backbone: ImageBackbone) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.tensor(INITIAL_WEIGHTS))
        self.bias = nn.Parameter(torch.tensor([INITIAL_BIAS]))
        # Centering removes the component that all prompts share.
        mean_prompt = torch.zeros(backbone.spec.hidden_size)
        if backbone.name == SIGLIP_BACKBONE:
            mean_prompt = torch.from_numpy(load_pair_embeddings().mean(0))
        self.register_buffer("mean_prompt", mean_prompt, persistent=False)

    def forward(
        self, prompts: Tensor, prompt_mask: Tensor, regions: Tensor, pooled: Tensor
    ) -> Tensor:
        """(B, Q, R) from `prompts` (B, Q, D), `regions` (B, R, D) and `pooled` (B, D).

        Each value is the log-odds of a region against "not in the picture". A query outside
        `prompt_mask` (B, Q) gets only the bias.
        """
        with torch.autocast(prompts.device.type, enabled=False):
            queries = SIMILARITY_SCALE * (prompts - self.mean_prompt) * prompt_mask[..., None]
            similarities, side = queries @ regions.mT, isqrt(regions.shape[1])
            # Zero padding discounts the border patches, whose similarities are noisy.
            grid = similarities.unflatten(2, (side, side))
            neighbourhoods = nn.functional.avg_pool2d(grid, 3, stride=1, padding=1)
            maps = torch.broadcast_tensors(
                similarities,
                neighbourhoods.flatten(2),
                (queries * pooled[:, None]).sum(2, keepdim=True),
                similarities.amax(2, keepdim=True),
                similarities.mean(2, keepdim=True),
            )
            return (torch.stack(maps, -1) * self.weight).sum(-1) + self.bias
