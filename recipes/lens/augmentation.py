"""Variants of training posts: new texts for teachers to label, and texts as people type them."""

import random
import re
from collections.abc import Sequence

import torch
from transformers import AutoModelForMaskedLM, AutoTokenizer

from aspectlens.annotations.schema import Post
from aspectlens.models.base import get_training_autocast
from aspectlens.models.encoders.backbones import load_backbone
from aspectlens.models.encoders.hub import get_backbone_directory
from aspectlens.services.inference.loader import get_device_name
from recipes.edits import apply_edits

MAX_TOKEN_COUNT = 300
BATCH_SIZE = 512

_WORD = re.compile(r"(?<= )[A-Za-z]+(?![\w'’]| ')")
_EMOJI = {"positive": "😍🎉👍🔥😊👏💯❤", "negative": "😡😞👎😭🤮💔😤", None: "👀📷👉🤔📍⚽🚨✈☕"}


class WordReplacer:
    """Replaces words outside aspects with samples from a RoBERTa masked language model."""

    def __init__(self, backbone: str) -> None:
        self.device = torch.device(get_device_name())
        self.tokenizer = AutoTokenizer.from_pretrained(get_backbone_directory(backbone))
        self.model = load_backbone(backbone, model_class=AutoModelForMaskedLM).to(self.device)
        self.tokens = self.tokenizer.convert_ids_to_tokens([*range(len(self.tokenizer))])
        is_word = [bool(re.fullmatch("Ġ[A-Za-z]+", token)) for token in self.tokens]
        self.is_word = torch.tensor(is_word, device=self.device)

    def replace_words(self, posts: Sequence[Post], ratio: float, rng: random.Random) -> list[Post]:
        token_counts = map(len, self.tokenizer([post.text for post in posts]).input_ids)
        by_length = sorted(zip(token_counts, posts, strict=True), key=lambda pair: pair[0])
        posts = [post for token_count, post in by_length if token_count <= MAX_TOKEN_COUNT]
        return [
            post
            for start in range(0, len(posts), BATCH_SIZE)
            for post in self._replace_batch(posts[start : start + BATCH_SIZE], ratio, rng)
        ]

    @torch.no_grad()
    def _replace_batch(self, posts: Sequence[Post], ratio: float, rng: random.Random) -> list[Post]:
        masks = [
            [
                word.span()
                for word in _WORD.finditer(post.text)
                if rng.random() < ratio
                and all(word.end() <= a.start or a.end <= word.start() for a in post.aspects or ())
            ]
            for post in posts
        ]
        masked_texts = [
            apply_edits(post, [(*span, self.tokenizer.mask_token) for span in spans]).text
            for post, spans in zip(posts, masks, strict=True)
        ]
        inputs = self.tokenizer(masked_texts, padding=True, return_tensors="np")
        input_ids, attention_mask = (
            torch.from_numpy(inputs[name]).to(self.device)
            for name in ("input_ids", "attention_mask")
        )
        with get_training_autocast(self.device):
            hidden_states = self.model.roberta(input_ids, attention_mask).last_hidden_state
            logits = self.model.lm_head(hidden_states[input_ids == self.tokenizer.mask_token_id])
        top = logits.float().masked_fill(~self.is_word, -1e4).topk(20)
        sampled = top.indices.gather(1, torch.multinomial((top.values / 1.5).softmax(-1), 1))
        words = (self.tokens[index][1:] for index in sampled[:, 0].tolist())
        return [
            apply_edits(post, [(*span, next(words)) for span in spans])
            for post, spans in zip(posts, masks, strict=True)
        ]


def add_typing_noise(post: Post, rng: random.Random) -> Post:
    """At random: lower case, no final full stop, and emoji."""
    if rng.random() < 0.12 and len(post.text.lower()) == len(post.text):
        post = apply_edits(post.model_copy(update={"text": post.text.lower()}), [])
    end = len(post.text)
    if (
        rng.random() < 0.15
        and post.text.endswith(".")
        and all(span.end < end for span in post.iter_spans())
    ):
        post = apply_edits(post, [(end - 1, end, "")])
    if rng.random() < 0.12:
        polarities = {aspect.polarity for aspect in post.aspects or ()}
        polarity = polarities.pop() if len(polarities) == 1 and rng.random() < 0.6 else None
        emoji = "".join(rng.choices(_EMOJI.get(polarity, _EMOJI[None]), k=rng.choice([1, 1, 2])))
        end = len(post.text)
        post = apply_edits(
            post, [rng.choice([(0, 0, emoji + " "), *[(end, end, " " + emoji)] * 2])]
        )
    return post
