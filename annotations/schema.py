"""The record that every layer passes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from aspectlens.annotations.errors import UserError

Polarity = Literal["negative", "neutral", "positive"]
Split = Literal["train", "dev", "test"]
Domain = Literal["posts", "reviews", "news"]
Scheme = Literal["general", "twitter", "semeval"]
AspectType = Literal["entity", "term"]
POLARITIES: tuple[Polarity, ...] = get_args(Polarity)
SPLITS: tuple[Split, ...] = get_args(Split)
DOMAINS: tuple[Domain, ...] = get_args(Domain)
SCHEMES: tuple[Scheme, ...] = get_args(Scheme)
ASPECT_TYPES: tuple[AspectType, ...] = get_args(AspectType)

MAX_TEXT_LENGTH = 100_000
MAX_ASPECT_COUNT = 5000
MAX_SPAN_COUNT = 20_000  # Aspects, opinions and implicit aspects together.
MAX_CATEGORY_LENGTH = 200
NOT_ENGLISH = "This post does not look like English, the only language that the model knows."

POST_PREDICTION_KEYS = {"model", "picture_mood", "explanations", "warning", "error"}
MODEL_INPUT_KEYS = ("caption", "anps", "domain")  # The user's columns that a model may read.

# Users' records may hold keys of their own with these names. See `Post.from_record`.
SHAREABLE_ASPECT_KEYS = ("aspect_type", "category", "opinions", "boxes")
SHAREABLE_POST_KEYS = ("implicit_aspects", "picture_name", *MODEL_INPUT_KEYS)

Fraction = Annotated[float, Field(ge=0, le=1)]
Box = tuple[Fraction, Fraction, Fraction, Fraction]
Category = Annotated[str, Field(min_length=1)]


class CategoryDefinition(BaseModel):
    """One of the user's categories."""

    model_config = ConfigDict(frozen=True, str_strip_whitespace=True)

    name: str = Field(min_length=1, max_length=MAX_CATEGORY_LENGTH)
    description: str = Field(default="", max_length=1000)


class Attention(BaseModel):
    """An aspect's attention map. Rows run top to bottom over the whole upright image."""

    grid: list[list[float]]
    in_picture: float


class Explanation(BaseModel):
    """Weights that a model used, in the one form that pages draw.

    `words`: each row shades the words in `columns`. `regions`: `weights` is a grid over the
    image. `bars`: one row, a bar for each of `columns`. `matrix`: a heat map. `graph`: `weights`
    is the adjacency matrix of the words in `columns`.
    """

    title: str
    kind: Literal["words", "regions", "bars", "matrix", "graph"]
    weights: list[list[float]]
    rows: list[str] = []
    columns: list[str] = []
    note: str = ""


class Span(BaseModel):
    """A range of a post's text, in code points, end exclusive. Unknown keys are preserved."""

    model_config = ConfigDict(extra="allow")

    start: int = Field(ge=0)
    end: int
    text: str = ""  # Filled in by `bind_text`.
    polarity: Polarity | None = None

    def bind_text(self, post_text: str) -> None:
        """Set `text` from `post_text`, or raise ValueError if the offsets do not fit it."""
        covered = post_text[self.start : self.end]
        if covered and covered == self.text and self.end <= len(post_text):
            return
        span, fix = f"span {self.start}-{self.end}", "count code points, end exclusive"
        if self.start >= self.end:
            raise ValueError(f"{span} is empty; end must be greater than start")
        if self.end > len(post_text):
            raise ValueError(f"{span} lies outside its text of {len(post_text)} characters; {fix}")
        if self.text:
            raise ValueError(f"{span} covers {covered[:60]!r}, not {self.text[:60]!r}; {fix}")
        self.text = covered

    def shift(self, offset: int | Callable[[int], int]) -> Self:
        """A copy with all offsets, nested ones too, moved by `offset` or mapped through it."""
        move = offset if callable(offset) else offset.__add__
        return self.model_copy(update={"start": move(self.start), "end": move(self.end)})


class Opinion(Span):
    """The words that evaluate an aspect. It may overlap any other span."""


class AspectLabel(Span):
    """The fields of an aspect that a person labels. None means not labelled."""

    box: Box | None = None
    boxes: list[Box] | None = None  # Set only when there are several; `box` is the first.
    pictured: bool | None = None
    aspect_type: AspectType | None = None
    category: Category | None = None
    opinions: list[Opinion] | None = None

    @model_validator(mode="after")
    def _check_boxes(self) -> Self:
        if self.boxes is not None:
            if self.box and self.boxes[:1] != [self.box]:
                raise ValueError("box differs from the first of boxes; give only boxes")
            self.box = self.boxes[0] if self.boxes else None
            self.boxes = self.boxes if len(self.boxes) > 1 else None
        if self.box:
            if not all(x0 < x1 and y0 < y1 for x0, y0, x1, y1 in self.all_boxes):
                raise ValueError("box is empty; give x0, y0, x1, y1 with x0 < x1 and y0 < y1")
            if self.pictured is False:
                raise ValueError('an aspect has both a box and "pictured": false; keep one')
        return self

    @property
    def all_boxes(self) -> list[Box]:
        return self.boxes or ([self.box] if self.box else [])

    def bind_text(self, post_text: str) -> None:
        super().bind_text(post_text)
        bind_spans(self.opinions or [], post_text)

    def shift(self, offset: int | Callable[[int], int]) -> Self:
        shifted = super().shift(offset)
        if self.opinions:
            shifted.opinions = [opinion.shift(offset) for opinion in self.opinions]
        return shifted


class AspectPrediction(BaseModel):
    """The fields that a model adds to an aspect."""

    confidence: float | None = None
    probabilities: dict[Polarity, float] | None = None
    picture_shift: dict[Polarity, float] | None = None  # With the image, minus without it.
    attention: Attention | None = None
    explanations: list[Explanation] | None = None


ASPECT_PREDICTION_KEYS = set(AspectPrediction.model_fields)


class Aspect(AspectPrediction, AspectLabel):
    """An entity or a term, as labelled or as predicted."""

    model_config = ConfigDict(extra="allow")

    def as_label(self) -> Self:
        """A copy without the prediction fields."""
        return self.model_copy(update=dict.fromkeys(ASPECT_PREDICTION_KEYS))


class ImplicitAspect(Span):
    """An evaluation whose target is a pronoun or is unnamed. The span is the words carrying it."""

    category: Category | None = None
    confidence: float | None = None

    def as_label(self) -> Self:
        """A copy without the prediction fields."""
        return self.model_copy(update={"confidence": None})


class Post(BaseModel):
    """One record. A list of spans is None when not labelled, and [] when labelled as empty."""

    model_config = ConfigDict(extra="allow")

    id: str | None = None
    text: str
    picture: str | None = None
    split: Split | None = None
    complete: bool = True
    aspects: list[Aspect] | None = None
    implicit_aspects: list[ImplicitAspect] | None = None

    picture_name: str | None = None  # As the source wrote it; `picture` is the file's path.
    caption: str | None = None
    anps: list[str] | str | None = None  # Adjective-noun pairs; a string separates them by commas.
    domain: str | None = None  # Models ignore a value that is not in `DOMAINS`.

    model: str | None = None
    picture_mood: dict[Polarity, float] | None = None
    explanations: list[Explanation] | None = None
    warning: str | None = None
    error: str | None = None

    @field_validator("id", mode="before")
    @classmethod
    def _convert_id_to_text(cls, value: Any) -> Any:
        return str(value) if type(value) is int else value

    @model_validator(mode="after")
    def _check_spans(self) -> Self:
        if self.implicit_aspects:
            bind_spans(self.implicit_aspects, self.text)
        if self.aspects:
            bind_spans(self.aspects, self.text)
            for left, right in pairwise(self.aspects):
                if left.end > right.start:
                    raise ValueError(
                        f"spans {left.start}-{left.end} and {right.start}-{right.end} overlap; "
                        "shorten or remove one"
                    )
        return self

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """Validate a record from a file or the database.

        A value under a shareable key that does not fit its field is the user's own, and is kept
        as `source_KEY`. Any other invalid value raises ValidationError.
        """
        try:
            return cls.model_validate(record)
        except ValidationError:
            return cls.model_validate(rename_conflicting_keys(record))

    def get_columns(self) -> dict[str, Any]:
        """A new dictionary of the user's columns: undeclared keys and `MODEL_INPUT_KEYS`."""
        inputs = {
            key: value for key in MODEL_INPUT_KEYS if (value := getattr(self, key)) is not None
        }
        return inputs | (self.model_extra or {})

    def iter_spans(self) -> Iterator[Span]:
        """Every aspect, opinion and implicit aspect."""
        for aspect in self.aspects or ():
            yield aspect
            yield from aspect.opinions or ()
        yield from self.implicit_aspects or ()

    def as_label(self) -> Self:
        """A copy without the prediction fields."""
        update: dict[str, Any] = dict.fromkeys(POST_PREDICTION_KEYS)
        if self.aspects is not None:
            update["aspects"] = [aspect.as_label() for aspect in self.aspects]
        if self.implicit_aspects is not None:
            update["implicit_aspects"] = [span.as_label() for span in self.implicit_aspects]
        return self.model_copy(update=update)

    def to_record(self) -> dict[str, Any]:
        """The JSON Lines record: unset keys are omitted, but an aspect always has a polarity."""
        record = self.model_dump(mode="json", exclude_defaults=True)
        for aspect in record.get("aspects", ()):
            aspect.setdefault("polarity", None)
        return record


def bind_spans(spans: list[Any], post_text: str) -> None:
    """Sort `spans` in place by offset, and bind each to `post_text`."""
    spans.sort(key=lambda span: span.start)
    for span in spans:
        span.bind_text(post_text)


def rename_conflicting_keys(record: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of `record` in which each shareable key with an invalid value is `source_KEY`."""
    post = {"text": record.get("text")}
    renamed = _rename_invalid_keys(record, SHAREABLE_POST_KEYS, lambda values: post | values)
    if isinstance(record.get("aspects"), list):
        renamed["aspects"] = [
            _rename_invalid_keys(
                aspect, SHAREABLE_ASPECT_KEYS, lambda values: post | {"aspects": [values]}
            )
            if isinstance(aspect, Mapping)
            else aspect
            for aspect in record["aspects"]
        ]
    return renamed


def _rename_invalid_keys(
    values: Mapping[str, Any],
    keys: Sequence[str],
    build_record: Callable[[dict[str, Any]], dict[str, Any]],
) -> dict[str, Any]:
    renamed = dict(values)
    base = {key: value for key, value in values.items() if key not in (*keys, "aspects")}
    for key in keys:
        if key not in values:
            continue
        try:
            Post.model_validate(build_record(base | {key: values[key]}))
        except ValidationError:
            source_key = f"source_{key}"
            while source_key in renamed:
                source_key = f"source_{source_key}"
            renamed[source_key] = renamed.pop(key)
    return renamed


def check_text(text: str) -> None:
    """Raise UserError for a text that can be neither analysed nor labelled."""
    if not text.strip():
        raise UserError("The text is empty. Give the post some text.", "empty_text")
    if len(text) > MAX_TEXT_LENGTH:
        raise UserError(
            f"The text has {len(text):,} characters, over the limit of {MAX_TEXT_LENGTH:,}. "
            "Split it into several posts.",
            "text_too_long",
        )


def check_post_limits(post: Post) -> None:
    """Raise UserError for a post that can be neither imported nor saved."""
    check_text(post.text)
    for name, count, limit in (
        ("aspects", len(post.aspects or ()), MAX_ASPECT_COUNT),
        ("implicit aspects", len(post.implicit_aspects or ()), MAX_ASPECT_COUNT),
        ("spans", sum(1 for _ in post.iter_spans()), MAX_SPAN_COUNT),
    ):
        if count > limit:
            raise UserError(
                f"The post has {count:,} {name}, over the limit of {limit:,}. "
                "Split it into several posts.",
                "too_many_spans",
            )
