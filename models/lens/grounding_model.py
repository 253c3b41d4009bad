"""The image half for a vision-language backbone: match an aspect's phrase against the patches.

N images, A aspects, R regions, D the embedding size, M maps.
"""

from collections.abc import Sequence
from math import isqrt

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, softplus

from aspectlens.annotations.schema import POLARITIES
from aspectlens.models.encoders.image_backbone import ImageBackbone
from aspectlens.models.features import Example
from aspectlens.models.lens.grounding_query import GroundingQuery, build_queries
from aspectlens.models.lens.grounding_scorer import GroundingScorer
from aspectlens.models.lens.region_model import AspectInputs, NamedTensors, RegionModel

# An `organization` is any name that is neither a person nor a location.
PHRASE_KINDS = ("abstract", "visible", "location", "person", "organization")
VOCABULARY_SIZE = 384
ADAPTER_RANK = 8
SIMILARITY_SCALE = 20  # Brings SigLIP's cosine similarities to about unit variance.
VOCABULARY_SHARPNESS = 5
AFFINITY_SCALE = 10
NEAREST_NEIGHBOUR_COUNT = 8
PERSON_THRESHOLD = 0.4
LOGO_WEIGHT = 0.75  # Of the logo prompt in an organization's query; the rest is the photo prompt.


def combine_log_attention(
    log_locations: Tensor, presence_logits: Tensor, log_kinds: Tensor
) -> Tensor:
    """(A, R + 1). An aspect is pictured if the scorer detects it and it is not abstract."""
    log_detected, log_undetected = -softplus(-presence_logits), -softplus(presence_logits)
    log_pictured = log_detected + log_kinds[:, 1:].logsumexp(1, keepdim=True)
    absent_cases = torch.cat([log_undetected, log_detected + log_kinds[:, :1]], 1)
    return torch.cat([log_locations + log_pictured, absent_cases.logsumexp(1, keepdim=True)], 1)


class GroundingModel(RegionModel):
    def __init__(self, image_backbone: ImageBackbone) -> None:
        super().__init__(image_backbone)
        size = image_backbone.spec.hidden_size
        self.region_count = image_backbone.spec.count_regions(image_backbone.side)
        # Prompt embeddings that the recipe sets. They are parameters that take no gradient.
        self.vocabulary = nn.Parameter(torch.zeros(VOCABULARY_SIZE, size))
        self.person_embedding = nn.Parameter(torch.zeros(size))
        self.kind_classifier = nn.Linear(size + 1, len(PHRASE_KINDS))
        self.kind_presence_bias = nn.Parameter(torch.zeros(len(PHRASE_KINDS), 1))
        # Lets users' boxes train phrases that the backbone does not know. It starts at zero.
        self.adapter_down = nn.Linear(size, ADAPTER_RANK, bias=False)
        self.adapter_up = nn.Linear(ADAPTER_RANK, size, bias=False)
        self.scorer = GroundingScorer(isqrt(self.region_count))
        self.sentiment = nn.Linear(size, len(POLARITIES))
        self.shift = nn.Linear(len(POLARITIES), len(POLARITIES), bias=False)
        with torch.no_grad():
            self.kind_classifier.bias[PHRASE_KINDS.index("visible")] = 6.0
            self.adapter_up.weight.zero_()
            self.shift.weight.zero_()

    def prepare(self, examples: Sequence[Example]) -> None:
        super().prepare(examples)
        prompts = [
            prompt
            for example in examples
            if example.image
            for query in build_queries(
                example,
                [(target.first, target.last) for target in example.targets],
                [target.aspect_type for target in example.targets],
            )
            for prompt in (query.photo_prompt, query.logo_prompt)
        ]
        self.image_backbone.prepare_prompts(prompts, self.device)

    def project_images(self, features: NamedTensors) -> NamedTensors:
        pooled, patches, affinity = features["pooled"], features["patches"], features["affinity"]
        embeddings = torch.cat([pooled[:, None], patches], 1)
        vocabulary = self.vocabulary.detach()
        similarities = SIMILARITY_SCALE * (embeddings @ (vocabulary - vocabulary.mean(0)).T)
        # How well the best common noun matches; a phrase that matches worse is probably absent.
        baselines = (VOCABULARY_SHARPNESS * similarities).logsumexp(-1) / VOCABULARY_SHARPNESS
        nearest = affinity.topk(min(1 + NEAREST_NEIGHBOUR_COUNT, self.region_count)).values
        image_maps = [  # The constants centre and scale each map approximately.
            baselines[:, 1:] - 2,
            baselines[:, :1].expand(-1, self.region_count) - 4,
            3 * (patches * pooled[:, None]).sum(-1) - 1.5,
            features["salience"][:, 0] / 2 + 3,
            features["salience"][:, 1],
            4 * nearest[..., 1:].mean(-1) - 2,
        ]
        off_diagonal = 1 - torch.eye(self.region_count, device=affinity.device)
        return {
            "image_embeddings": embeddings,
            "image_maps": torch.stack([values.float() for values in image_maps], 1),
            "neighbour_weights": (AFFINITY_SCALE * (affinity - 0.5)).exp() * off_diagonal,
            "sentiment_logits": self.sentiment(pooled),
        }

    def build_query_inputs(self, aspects: AspectInputs) -> NamedTensors:
        queries = build_queries(aspects.example, aspects.spans, aspects.aspect_types)
        return self.embed_queries(queries)

    def embed_queries(self, queries: Sequence[GroundingQuery]) -> NamedTensors:
        photo_prompts, logo_prompts, evidence = zip(*queries, strict=True)
        return {
            "photo_embeddings": self.image_backbone.embed_prompts(photo_prompts, self.device),
            "logo_embeddings": self.image_backbone.embed_prompts(logo_prompts, self.device),
            "entity_evidence": torch.tensor(evidence, device=self.device),
        }

    def classify_phrases(self, query: NamedTensors) -> Tensor:
        """Log probabilities (A, PHRASE_KINDS)."""
        inputs = torch.cat([query["photo_embeddings"], query["entity_evidence"][:, None]], 1)
        return self.kind_classifier(inputs).float().log_softmax(-1)

    def compute_maps(self, image: NamedTensors, query: NamedTensors, log_kinds: Tensor) -> Tensor:
        """The scorer's input (A, M, R)."""
        kinds = log_kinds.exp().detach()
        is_person = kinds[:, PHRASE_KINDS.index("person"), None] > PERSON_THRESHOLD
        logo_weight = LOGO_WEIGHT * kinds[:, PHRASE_KINDS.index("organization"), None]
        photo, logo = query["photo_embeddings"], query["logo_embeddings"]
        embeddings = normalize(photo + logo_weight * (logo - photo), dim=-1)
        # Every person's name gets the same query, so the map cannot depend on who is pictured.
        embeddings = torch.where(is_person, self.person_embedding.detach(), embeddings)
        mean_embedding = self.vocabulary.detach().mean(0)
        centred = embeddings - mean_embedding
        centred = centred + self.adapter_up(self.adapter_down(centred))
        image_embeddings = SIMILARITY_SCALE * image["image_embeddings"][0]
        similarities = (centred @ image_embeddings.T).float()
        local = similarities[:, 1:]
        pooled = similarities[:, :1].expand_as(local)
        phrase_maps = [
            local,
            local - local.amax(1, keepdim=True),
            local - local.mean(1, keepdim=True),
            pooled,
            pooled + (mean_embedding * image_embeddings[0]).sum(),
        ]
        image_maps = image["image_maps"].expand(local.shape[0], -1, -1)
        return torch.cat([torch.stack(phrase_maps, 1), image_maps], 1)

    def attend_regions(self, image: NamedTensors, query: NamedTensors) -> NamedTensors:
        log_kinds = self.classify_phrases(query)
        maps = self.compute_maps(image, query, log_kinds)
        log_locations, presence_logits = self.scorer(maps, image["neighbour_weights"][0])
        presence_logits = presence_logits + log_kinds.exp().detach() @ self.kind_presence_bias
        log_attention = combine_log_attention(log_locations, presence_logits, log_kinds)
        # Detached, so that the polarity loss cannot change what the attention means.
        in_picture = 1 - log_attention[:, -1:].exp().detach()
        sentiment = image["sentiment_logits"].detach().float().softmax(-1) - 1 / len(POLARITIES)
        return {"log_attention": log_attention, "logit_shifts": self.shift(in_picture * sentiment)}

    def build_sample_inputs(self) -> tuple[NamedTensors, NamedTensors]:
        size = self.image_backbone.spec.hidden_size
        features = {
            "pooled": torch.ones(1, size),
            "patches": torch.ones(1, self.region_count, size),
            "affinity": torch.ones(1, self.region_count, self.region_count),
            "salience": torch.ones(1, 2, self.region_count),
        }
        query = {name: torch.ones(2, size) for name in ("photo_embeddings", "logo_embeddings")}
        return features, query | {"entity_evidence": torch.ones(2)}
