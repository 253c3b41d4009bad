"""Every run behind the published systems' checkpoints and tables, in order of priority."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from aspectlens.services.training.settings import TrainSettings

IMAGES = "images"  # The posts of `image_posts`.
TWITTER = ("twitter15", "twitter17")
# The same posts with each image's machine caption and DeepSentiBank pairs.
DESCRIBED_SUFFIX = "+pairs"
DESCRIBED_TWITTER = tuple(name + DESCRIBED_SUFFIX for name in TWITTER)
REVIEWS = ("rest14", "lap14")
NEWS = ("news-mt", "news-rw")
SEEDS = (0, 1, 2)


@dataclass(frozen=True)
class Run:
    """A `name` without a slash is a candidate for a shipped checkpoint. Others are TABLE/ROW."""

    name: str
    system: str
    train_sets: tuple[str, ...]  # A set that is listed twice is sampled twice in an epoch.
    test_sets: tuple[str, ...]
    settings: TrainSettings
    options: dict[str, Any] = field(default_factory=dict)
    shares_encoder: bool = False  # Train only the paper's layers, on lens-benchmarks' encoder.

    @property
    def key(self) -> str:
        """A unique file name."""
        return re.sub(r"[^\w+-]+", "_", f"{self.name}_seed{self.settings.seed}")

    @property
    def page(self) -> str:
        """The stem of its page under docs/systems."""
        return "kef" if self.system.startswith("kef") else self.system

    @property
    def keeps_weights(self) -> bool:
        return "/" not in self.name

    def build_variant(self, row: str, **options: Any) -> "Run":
        name = f"{self.name.partition('/')[0]}/{row}"
        return replace(self, name=name, options=self.options | options)

    def build_ablations(self, *rows: str) -> list["Run"]:
        """This run, and one for each row, whose NAME=VALUE options are separated by spaces."""
        return [self] + [
            self.build_variant(row, **dict(option.split("=") for option in row.split()))
            for row in rows
        ]


def repeat_runs(runs: Sequence[Run], seeds: Iterable[int] = SEEDS) -> list[Run]:
    return [replace(run, settings=replace(run.settings, seed=s)) for s in seeds for run in runs]


def _build_settings(epochs: int, batch_size: int, head_learning_rate: float) -> TrainSettings:
    return TrainSettings(
        epochs,
        batch_size=batch_size,
        head_learning_rate=head_learning_rate,
        early_stopping_epochs=epochs,
        resumable=False,
    )


def _build_shipped_run(
    system: str, train_sets: tuple[str, ...], test_sets: tuple[str, ...], **options: Any
) -> Run:
    settings = _build_settings(2, 32, 5e-4 if system.startswith("kef") else 1e-3)
    return Run(system, system, train_sets, test_sets, settings, options, shares_encoder=True)


# A frozen encoder cannot learn to read the placeholder.
_KEF: dict[str, Any] = {"placeholder": "off", "hidden_size": 192}
_KEF_SETS = (*DESCRIBED_TWITTER, *TWITTER, IMAGES), (*DESCRIBED_TWITTER, *TWITTER)

_SEEDED_RUNS = repeat_runs(
    [
        _build_shipped_run(
            "umas",
            (*TWITTER, *REVIEWS, IMAGES),
            (*TWITTER, *REVIEWS),
            regions=196,
            class_weights="off",
            product="on",
        ),
        _build_shipped_run("amcgc", (*TWITTER, IMAGES), TWITTER, regions=196),
        _build_shipped_run("kef-tombert", *_KEF_SETS, regions=196, pool="both", **_KEF),
        _build_shipped_run("kef-saliency", *_KEF_SETS, regions=196, **_KEF),
        replace(
            _build_shipped_run(
                "dmvrl",
                ("news-mt", "news-mt", *REVIEWS, *TWITTER, "acl14"),
                (*NEWS, *REVIEWS, "acl14"),
            ),
            settings=_build_settings(2, 64, 1e-3),
        ),
    ]
)
SHIPPED = [
    *_SEEDED_RUNS,
    replace(
        _build_shipped_run("att-inter-mt", (*REVIEWS, *TWITTER), REVIEWS),
        settings=_build_settings(2, 24, 1e-3),
    ),
]

_WORDS = {"visual": "words"}
_STATIC = {"text": "static"}
_TOMBERT = Run(
    "kef/tombert",
    "kef-tombert",
    DESCRIBED_TWITTER,
    DESCRIBED_TWITTER,
    _build_settings(3, 48, 5e-4),
    _KEF | _WORDS | {"pool": "both"},
    shares_encoder=True,
)
_SALIENCY = replace(_TOMBERT, name="kef/saliency", system="kef-saliency", options=_KEF | _WORDS)
_AMCGC = Run(
    "amcgc/full",
    "amcgc",
    DESCRIBED_TWITTER,
    DESCRIBED_TWITTER,
    _build_settings(3, 64, 2e-3),
    _STATIC | _WORDS,
)
_DMVRL = Run("dmvrl/full", "dmvrl", ("news-mt",), NEWS, _build_settings(2, 24, 1e-3), _STATIC)
_UMAS = Run(
    "umas/full",
    "umas",
    3 * DESCRIBED_TWITTER[:1],
    DESCRIBED_TWITTER[:1],
    _build_settings(2, 24, 2e-3),
    _STATIC | _WORDS,
)
_ATT_INTER_MT = Run(
    "att-inter-mt/full", "att-inter-mt", REVIEWS, REVIEWS, _build_settings(3, 24, 1.5e-3), _STATIC
)

ABLATIONS = [
    *repeat_runs(
        [
            _TOMBERT,
            _TOMBERT.build_variant("tombert plain", vae="off", spe="off"),
            _TOMBERT.build_variant("tombert spe=off", spe="off"),
            _TOMBERT.build_variant("tombert vae=off", vae="off"),
            _SALIENCY,
            _SALIENCY.build_variant("saliency plain", vae="off", spe="off"),
        ]
    ),
    *repeat_runs(
        _AMCGC.build_ablations(
            "cross_loss=off",
            "ortho=off",
            "cross_loss=off ortho=off",
            "picture_guided=off",
            "text_guided=off",
            "picture_guided=off text_guided=off",
            "aspect_node=words",
            "readout=all",
            "branch=picture",
            "branch=text",
        )
    ),
    *repeat_runs(
        _DMVRL.build_ablations(
            "views=graph,lexicon",
            "views=text,lexicon",
            "views=text,graph",
            "lex_lookup=off",
        )
    ),
    *_UMAS.build_ablations(
        "visual=none",
        "pos=off",
        "opinion=off",
        "self_att=off",
        "mix=concat",
        "mix=private",
        "mix=shared",
        "tasks=pipeline",
    ),
    *repeat_runs([_UMAS], seeds=[1]),
    *_ATT_INTER_MT.build_ablations("interaction=off"),
]

RUNS = SHIPPED + ABLATIONS
