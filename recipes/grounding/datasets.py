"""Images, names and phrases for the image head, and their splits.

A split is a function of a file name or of an object's name, so it is the same on every machine.
"""

import json
import random
import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from aspectlens.annotations.schema import AspectType, Box
from recipes.lens.benchmarks.entities import load_entity_types

MIN_TRAIN_AREA, MIN_SCORED_AREA = 0.008, 0.02
HELD_OUT_NAME_RATIO, HELD_OUT_PHRASE_RATIO = 0.3, 0.15
# The upper limits of the train and dev keys. A source with one name in each image is split by name.
IMAGE_SPLIT_LIMITS = (0.5, 0.75)
NAME_SPLIT_LIMITS = {"imagenet_loc": (0.5, 0.75), "flickr_logos": (0.15, 0.4)}
MVSA_TRAIN_COUNT = 1800
ENTITY_COUNTS = {"person": 200, "organization": 150, "location": 70, "other": 70}
# In COCO's panoptic labels these mean "other than a more specific class", or overlap with another
# class, so a missing label does not prove absence.
AMBIGUOUS_NAMES = frozenset(
    {"wall", "floor", "water", "food", "table", "dining table", "building", "window", "house"}
    | {"pavement", "road", "dirt", "light", "paper", "counter", "ceiling", "cabinet", "shelf"}
)


class Phrase(NamedTuple):
    text: str
    aspect_type: AspectType


@dataclass(frozen=True)
class BoxedImage:
    path: Path
    source: str
    boxes_by_name: dict[str, list[Box]]
    split: str


@dataclass(frozen=True)
class GroundingItem:
    """A name paired with an image. Without `boxes`, the named thing is absent."""

    image_path: Path
    name: str
    group: str  # coco, scenery, objects or logos
    boxes: Sequence[Box] = ()

    @property
    def phrase(self) -> Phrase:
        return Phrase(
            self.name.removesuffix(" logo"), "entity" if self.group == "logos" else "term"
        )


def build_phrase(text: str, kind: str) -> Phrase:
    """`kind` is a key of `load_phrases`."""
    return Phrase(text, "term" if kind in ("abstract", "visible") else "entity")


def compute_area(box: Box) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])


def compute_random_key(text: str) -> float:
    """Map `text` to a deterministic value in [0, 1)."""
    return zlib.crc32(text.encode()) / 2**32


def is_held_out_name(name: str) -> bool:
    """Whether `name` is excluded from box training, both as present and as absent."""
    return name != "person" and compute_random_key(name.lower()) >= 1 - HELD_OUT_NAME_RATIO


def read_jsonl(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]


@cache
def load_boxed_images(data: Path) -> list[BoxedImage]:
    """All of open_boxes, and the images of coco_boxes that it does not contain."""
    open_rows = read_jsonl(data / "open_boxes/boxes.jsonl")
    coco_ids = {row.get("coco_id") for row in open_rows}
    coco_rows = read_jsonl(data / "coco_boxes/boxes.jsonl")
    rows = [("open_boxes", row) for row in open_rows]
    rows += [("coco_boxes", row) for row in coco_rows if row["coco_id"] not in coco_ids]
    images = []
    for directory, row in rows:
        boxes_by_name = defaultdict(list)
        for labelled_object in row["objects"]:
            boxes_by_name[labelled_object["name"]].append(tuple(labelled_object["box"]))
        path = data / directory / row["picture"]
        split = _assign_split(path, row["source"], min(boxes_by_name, default=""))
        images.append(BoxedImage(path, row["source"], dict(boxes_by_name), split))
    return images


def _assign_split(path: Path, source: str, name: str) -> str:
    if source in ("indoor_map", "tiny_coco"):  # Whole sources.
        return "dev" if source == "indoor_map" else "test"
    key = compute_random_key(name.lower() if source in NAME_SPLIT_LIMITS else path.name)
    train_limit, dev_limit = NAME_SPLIT_LIMITS.get(source, IMAGE_SPLIT_LIMITS)
    return "train" if key < train_limit else "dev" if key < dev_limit else "test"


def build_items(data: Path, split: str, absent_count: int = 1) -> list[GroundingItem]:
    """Each named object of `split`, and `absent_count` absent names of its group for each."""
    images, rng = load_boxed_images(data), random.Random(0)
    coco_rows = read_jsonl(data / "coco_boxes/boxes.jsonl")
    coco_names = {labelled["name"] for row in coco_rows for labelled in row["objects"]}

    def get_group(source: str, name: str) -> str:
        if "coco" in source:
            return "coco" if name in coco_names else "scenery"
        return "logos" if source == "flickr_logos" else "objects"

    # Training uses no name of an image that is split by name into dev or test.
    excluded_names = {
        name
        for image in images
        for name in image.boxes_by_name
        if is_held_out_name(name) or (image.source in NAME_SPLIT_LIMITS and image.split != "train")
    }
    excluded_names = excluded_names if split == "train" else set()
    absent_names = defaultdict(set)
    for image in images:
        # Garments and furniture are not labelled exhaustively, so ImageNet's names replace them.
        for name in image.boxes_by_name if image.source not in ("ccp", "indoor_map") else ():
            if name not in AMBIGUOUS_NAMES | excluded_names:
                absent_names[get_group(image.source, name)].add(name)
    min_area = MIN_TRAIN_AREA if split == "train" else MIN_SCORED_AREA
    items = []
    for image in (image for image in images if image.split == split):
        present_words = {word for name in image.boxes_by_name for word in name.split()} - {"logo"}
        for name, boxes in image.boxes_by_name.items():
            if name not in excluded_names and max(map(compute_area, boxes)) >= min_area:
                group = get_group(image.source, name)
                items.append(GroundingItem(image.path, name, group, boxes))
                candidates = [
                    candidate
                    for candidate in sorted(absent_names[group])
                    if present_words.isdisjoint(candidate.split())
                ]
                sampled = rng.sample(candidates, min(absent_count, len(candidates)))
                items += [GroundingItem(image.path, absent, group) for absent in sampled]
    return items


@cache
def load_phrases(data: Path) -> dict[str, list[str]]:
    """Terms that are `visible` or `abstract`, and entities by their kind in Twitter-15 and -17."""
    phrases = {
        kind: Path(__file__).with_name(f"{kind}_terms.txt").read_text().splitlines()
        for kind in ("visible", "abstract")
    }
    kinds = load_entity_types(data)
    for kind, count in ENTITY_COUNTS.items():
        names = [name for name in kinds if kinds[name] == kind]
        phrases[kind] = sorted(names, key=compute_random_key)[:count]
    return phrases


def load_kind_phrases(data: Path, *, held_out: bool) -> dict[str, list[str]]:
    """The phrases of each of PHRASE_KINDS that are held out, or those that are trained on."""
    phrases = dict(load_phrases(data))
    phrases["organization"] = [*phrases["organization"], *phrases.pop("other")]
    # Entities are sampled by their smallest keys, so the split needs a different key.
    return {
        kind: [
            phrase
            for phrase in kind_phrases
            if (compute_random_key(phrase.lower()[::-1]) < HELD_OUT_PHRASE_RATIO) == held_out
        ]
        for kind, kind_phrases in phrases.items()
    }


def load_sentiment_labels(data: Path, split: str) -> dict[Path, str]:
    """MVSA's `label_picture` by image.

    "train" is MVSA_TRAIN_COUNT train images and all dev images, without copies of a test image.
    Options of the sentiment classifier are chosen by cross-validation on it.
    """
    directory, labels = data / "mvsa_single", defaultdict[str, dict[Path, str]](dict)
    for row in read_jsonl(directory / "posts.jsonl"):
        labels[row["split"]][directory / row["picture"]] = row.get("label_picture", "")
    if split != "train":
        return labels[split]
    test_images = {path.read_bytes() for path in labels["test"]}
    sample = sorted(labels["train"].items(), key=lambda item: compute_random_key(item[0].name))
    return {
        path: label
        for path, label in [*sample[:MVSA_TRAIN_COUNT], *labels["dev"].items()]
        if path.read_bytes() not in test_images
    }
