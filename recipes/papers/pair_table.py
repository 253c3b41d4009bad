"""Build the tables from which KEF detects an image's adjective-noun pairs.

python -m recipes.papers.pair_table DATA
"""

import json
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import typer
from safetensors.numpy import save_file
from sklearn.linear_model import LogisticRegression
from transformers import AutoModelForImageClassification

from aspectlens.annotations.schema import POLARITIES
from aspectlens.models.encoders.backbones import load_backbone
from aspectlens.models.encoders.image_backbone import ImageBackbone
from aspectlens.models.encoders.image_input import ImageFile
from aspectlens.models.encoders.image_spec import SIGLIP_BACKBONE
from aspectlens.models.layers.adjective_nouns import (
    EMBEDDINGS_PATH,
    IMAGENET_TABLE_PATH,
    PAIRS_PATH,
    Pair,
    build_pair_prompt,
)
from aspectlens.models.tokenization import load_tokenizer
from recipes import corpora

IMAGE_SIDE = 224
PAIR_COUNT = 1200  # The most frequent on Flickr; as many as SentiBank has detectors.
RESNET_BACKBONE = "microsoft/resnet-18"
SIMILARITY_BACKBONE = "sentence-transformers/all-MiniLM-L6-v2"
TYPICAL_SENTIMENT = (-1.5, 0.0, 1.5)  # In the order of POLARITIES, on VSO's scale of -2 to 2.
MIN_ADJECTIVE_COUNT = 3

# Words that should not describe whoever is in an uploaded image.
_BLOCKED_WORDS = re.compile(
    "sexy|hot|fat|chubby|naughty|sensual|ugly|stupid|dumb|dead|drunk|insane|sick|poor|evil|"
    "christian|muslim|killer|criminal|crime|violence|asylum|teen|redhead|zombie|vampire|monster"
)
# Zero-shot ranking matches these to people, which ImageNet's classes cannot.
_BLOCKED_ZERO_SHOT_WORDS = re.compile(
    "ill|nasty|filthy|curvy|skinny|illegal|dying|horny|nude|naked|mad|crazy|creepy|weird|freaky|"
    "gay|lame|guilty|abused|helpless|homeless|pregnant|lingerie|bikini|legs|body|blonde|chest|ass|"
    "pig|slave"
)
_PERSON_NOUNS = re.compile(
    "(girl|boy|lady|guy|men|child|kid|baby|face|adult|student|mom|dad|mother|father|friend)s?"
)
_PERSON_ADJECTIVES = re.compile(
    "happy|smiling|laughing|excited|proud|friendly|cheerful|young|little|elegant|strong|funny|"
    "curious|sleepy|tired|shy|lonely|sad|crying|angry|worried|scared"
)
_SINGULAR_NOUNS = {"guy": "man", "men": "man", "lady": "woman", "girls": "girl"}
_ENTRY = re.compile(r"\t([a-z]+)_([a-z]+) \[sentiment: (\S+)\] \[#imgs: ([\d,]+)\]")


class OntologyEntry(NamedTuple):
    adjective: str
    noun: str
    sentiment: float
    image_count: int


def load_ontology(data: Path) -> list[OntologyEntry]:
    """The pairs of the Visual Sentiment Ontology (VSO) that have no blocked word."""
    listing = (data / "lexicons" / "vso" / "3244ANPs.txt").read_text(encoding="latin-1")
    return [
        OntologyEntry(adjective, noun, float(sentiment), int(count.replace(",", "")))
        for adjective, noun, sentiment, count in _ENTRY.findall(listing)
        if not any(map(_BLOCKED_WORDS.fullmatch, (adjective, noun)))
    ]


def select_pairs(data: Path) -> list[Pair]:
    """The frequent pairs about things, and those that give a person's age or expression.

    VSO has no "man" or "woman", so they replace its "guy", "men" and "lady".
    """
    entries = sorted(load_ontology(data), key=lambda entry: -entry.image_count)
    pairs = list(dict.fromkeys((entry.adjective, entry.noun) for entry in entries))
    pairs = [pair for pair in pairs if not any(map(_BLOCKED_ZERO_SHOT_WORDS.fullmatch, pair))]
    thing_pairs = {pair for pair in pairs[:PAIR_COUNT] if not _PERSON_NOUNS.fullmatch(pair[1])}
    person_pairs = {
        (adjective, _SINGULAR_NOUNS.get(noun, noun))
        for adjective, noun in pairs
        if _PERSON_NOUNS.fullmatch(noun) and _PERSON_ADJECTIVES.fullmatch(adjective)
    }
    # Every adjective of a man also applies to a woman, and the reverse.
    adjectives = {adjective for adjective, noun in person_pairs if noun in ("man", "woman")}
    person_pairs |= {(adjective, noun) for adjective in adjectives for noun in ("man", "woman")}
    return sorted(thing_pairs | person_pairs)


def write_siglip_table(pairs: list[Pair], embeddings: np.ndarray) -> None:
    mean = embeddings.mean(0)
    scales = np.abs(embeddings - mean).max(1, keepdims=True) / 127
    offsets = ((embeddings - mean) / scales).round().astype(np.int8)
    save_file({"mean": mean, "offsets": offsets, "scales": scales}, EMBEDDINGS_PATH)
    PAIRS_PATH.write_text("".join(f"{adjective} {noun}\n" for adjective, noun in pairs))


def select_adjectives(data: Path) -> dict[str, list[str]]:
    """For each noun, a frequent adjective of each polarity."""
    entries_by_noun = defaultdict(list)
    for entry in load_ontology(data):
        entries_by_noun[entry.noun].append(entry)
    return {
        noun: [
            min(entries, key=lambda x: (round(abs(x.sentiment - typical)), -x.image_count))[0]
            for typical in TYPICAL_SENTIMENT
        ]
        for noun, entries in entries_by_noun.items()
        if len(entries) >= MIN_ADJECTIVE_COUNT
    }


def embed_phrases(phrases: list[str]) -> np.ndarray:
    model, tokenizer = load_backbone(SIMILARITY_BACKBONE), load_tokenizer(SIMILARITY_BACKBONE)
    rows = (
        [tokenizer.bos_token_id, *tokenizer.encode_word(phrase), tokenizer.eos_token_id]
        for phrase in phrases
    )
    embeddings = torch.cat([model(torch.tensor([row])).last_hidden_state.mean(1) for row in rows])
    return torch.nn.functional.normalize(embeddings).numpy()


def compute_class_logits(data: Path, split: str) -> tuple[np.ndarray, list[int]]:
    """The ImageNet logits of MVSA's images, and each image's polarity."""
    model = load_backbone(RESNET_BACKBONE, model_class=AutoModelForImageClassification)
    posts = corpora.load_mvsa(data, split)
    pixels = (ImageFile.from_path(post.picture or "").load_pixels(IMAGE_SIDE) for post in posts)
    logits = torch.cat([model(torch.from_numpy(image)[None]).logits for image in pixels])
    labels = [(post.model_extra or {})["label_picture"] for post in posts]
    return logits.numpy(), [POLARITIES.index(label) for label in labels]


def write_imagenet_table(data: Path) -> None:
    train, dev = compute_class_logits(data, "train"), compute_class_logits(data, "dev")
    probes = [LogisticRegression(C=c, max_iter=500).fit(*train) for c in (1e-5, 1e-4, 1e-3)]
    probe = max(probes, key=lambda candidate: candidate.score(*dev))
    print(f"The polarity probe scores {100 * probe.score(*dev):.1f} on MVSA's dev images.")
    adjectives = select_adjectives(data)
    nouns, labels = list(adjectives), load_backbone(RESNET_BACKBONE).config.id2label
    class_embeddings = embed_phrases([labels[index] for index in range(len(labels))])
    nearest = (class_embeddings @ embed_phrases(nouns).T).argmax(1)
    table = {
        "noun_of_class": [nouns[index] for index in nearest],
        "adjectives": {nouns[index]: adjectives[nouns[index]] for index in sorted({*nearest})},
        "probe_weights": probe.coef_.astype(float).round(4).tolist(),
        "probe_bias": probe.intercept_.astype(float).round(4).tolist(),
    }
    IMAGENET_TABLE_PATH.write_text(json.dumps(table, separators=(",", ":")) + "\n")


def write_tables(data: Path, imagenet: bool = False) -> None:
    """Write SigLIP's table or, with --imagenet, the one that ResNet checkpoints depend on."""
    if imagenet:
        write_imagenet_table(data)
        return
    pairs, backbone = select_pairs(data), ImageBackbone(SIGLIP_BACKBONE, IMAGE_SIDE)
    embeddings = backbone.embed_prompts(list(map(build_pair_prompt, pairs)), torch.device("cpu"))
    write_siglip_table(pairs, embeddings.numpy())


if __name__ == "__main__":
    typer.run(write_tables)
