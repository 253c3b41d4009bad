"""The model classes and their capabilities. A class is imported on first use. No torch."""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from aspectlens.models.base import AspectModel


@dataclass(frozen=True)
class RegistryEntry:
    import_path: str
    summary: str
    finds_spans: bool
    reads_images: bool
    has_int8_export: bool = False
    reads_domain: bool = False
    # (option, value) pairs that turn a capability off.
    options_without_spans: tuple[tuple[str, Any], ...] = ()
    options_without_images: tuple[tuple[str, Any], ...] = ()

    def load(self) -> "type[AspectModel]":
        module, name = self.import_path.split(":")
        return getattr(import_module(module), name)


_NO_IMAGE_GRID = (("visual", "words"), ("visual", "none"))

MODEL_REGISTRY = {
    "lens": RegistryEntry(
        "aspectlens.models.lens.modeling:Lens",
        "Our own model: aspects, polarity and picture regions in one pass",
        finds_spans=True,
        reads_images=True,
        has_int8_export=True,
        reads_domain=True,
        options_without_images=(("picture_backbone", None),),
    ),
    "umas": RegistryEntry(
        "aspectlens.models.papers.umas:UMAS",
        "UMAS: spans and polarity in one pass, from words, parts of speech and the picture",
        finds_spans=True,
        reads_images=True,
        options_without_spans=(("tasks", "sc"),),
        options_without_images=_NO_IMAGE_GRID,
    ),
    "att-inter-mt": RegistryEntry(
        "aspectlens.models.papers.att_inter_mt:AttInterMT",
        "Att-Inter-MT: a span tagger and a polarity tagger that attend to each other",
        finds_spans=True,
        reads_images=False,
    ),
    "dmvrl": RegistryEntry(
        "aspectlens.models.papers.dmvrl:DMVRL",
        "DMVRL: a target's polarity from the text, a word graph and a sentiment lexicon",
        finds_spans=False,
        reads_images=False,
    ),
    "amcgc": RegistryEntry(
        "aspectlens.models.papers.amcgc:AMCGC",
        "AMCGC: a target's polarity from graphs of words and of regions that guide each other",
        finds_spans=False,
        reads_images=True,
        options_without_images=(*_NO_IMAGE_GRID, ("branch", "text")),
    ),
    "kef-tombert": RegistryEntry(
        "aspectlens.models.papers.kef:KEF",
        "KEF on TomBERT: a target's polarity, helped by the picture's adjective-noun pairs",
        finds_spans=False,
        reads_images=True,
        options_without_images=_NO_IMAGE_GRID,
    ),
    "kef-saliency": RegistryEntry(
        "aspectlens.models.papers.kef:KEFSaliency",
        "KEF on SaliencyBERT: the same help, for a host that looks at the picture three times",
        finds_spans=False,
        reads_images=True,
        options_without_images=_NO_IMAGE_GRID,
    ),
}
