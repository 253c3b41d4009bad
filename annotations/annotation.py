"""The labels of one post, and the match keys by which two sets of labels are compared."""

from collections.abc import Collection, Hashable, Iterator, Sequence
from typing import Any, Literal, Self, TypeVar, get_args

from pydantic import BaseModel

from aspectlens.annotations.schema import Aspect, ImplicitAspect, Polarity, Post, Span

LabelField = Literal["aspect_type", "opinions", "category", "implicit_aspects"]
LABEL_FIELDS: tuple[LabelField, ...] = get_args(LabelField)
IMAGE_FIELDS = ("box", "boxes", "pictured")

SpanKey = tuple[int, int]
PairKey = tuple[int, int, Polarity | None]
SpanType = TypeVar("SpanType", bound=Span)


class Annotation(BaseModel):
    """A response, an imported label or a suggestion. Methods return copies and mutate nothing.

    Spans and polarities are always labelled. Each of `LABEL_FIELDS` is optional, and None means
    not labelled. `has_categories` distinguishes "no category fits" from "not labelled".
    """

    aspects: list[Aspect] = []
    implicit_aspects: list[ImplicitAspect] | None = None
    has_categories: bool = False

    @classmethod
    def from_post(cls, post: Post) -> Self | None:
        """The labels of `post`, or None if `post.aspects` is None."""
        if post.aspects is None:
            return None
        annotation = cls(aspects=post.aspects, implicit_aspects=post.implicit_aspects)
        if annotation.categories:
            annotation.has_categories = True
        return annotation

    def to_record(self) -> dict[str, Any]:
        """The keys `aspects` and, if labelled, `implicit_aspects` of a JSON Lines record."""
        record = self.model_dump(mode="json", exclude_defaults=True, exclude={"has_categories"})
        for aspect in record.setdefault("aspects", []):
            aspect.setdefault("polarity", None)
        return record

    @property
    def targets(self) -> list[Aspect | ImplicitAspect]:
        """The aspects, then the implicit aspects."""
        return [*self.aspects, *(self.implicit_aspects or ())]

    @property
    def categories(self) -> set[str]:
        return {span.category for span in self.targets if span.category}

    @property
    def span_keys(self) -> set[SpanKey]:
        return {get_span_key(aspect) for aspect in self.aspects}

    @property
    def pair_keys(self) -> set[PairKey]:
        """Span and polarity. Boxes are in no key, because no two people draw the same box."""
        return get_pair_keys(self.aspects)

    @property
    def triplet_keys(self) -> set[tuple[int, int, int, int, Polarity | None]]:
        """Aspect span, opinion span, and the opinion's polarity or else the aspect's."""
        return {
            (*get_span_key(aspect), *get_span_key(opinion), opinion.polarity or aspect.polarity)
            for aspect in self.aspects
            for opinion in aspect.opinions or ()
        }

    def pair_field_values(self, other: "Annotation", field: LabelField) -> list[tuple[Any, Any]]:
        """The values of `field` in `self` and `other`, wherever both label it.

        Values are sets of pair keys for `opinions` and `implicit_aspects`, otherwise scalars.
        """
        ours, theirs = self._get_field_values(field), other._get_field_values(field)
        return [(value, theirs[key]) for key, value in ours.items() if key in theirs]

    def find_differences(self, other: "Annotation", fields: Collection[LabelField]) -> list[str]:
        """The names that differ, of "aspects" (a span or a polarity) and `fields`."""
        differences = ["aspects"] if self.pair_keys != other.pair_keys else []
        return differences + [
            field
            for field in LABEL_FIELDS
            if field in fields
            and any(ours != theirs for ours, theirs in self.pair_field_values(other, field))
        ]

    def as_label(self) -> Self:
        """A copy without the prediction fields."""
        implicit = self.implicit_aspects and [span.as_label() for span in self.implicit_aspects]
        aspects = [aspect.as_label() for aspect in self.aspects]
        return self.model_copy(update={"aspects": aspects, "implicit_aspects": implicit})

    def restrict(self, fields: Collection[LabelField]) -> Self:
        """A copy in which each of `LABEL_FIELDS` that is not in `fields` is not labelled."""
        cleared = [field for field in LABEL_FIELDS if field not in fields]
        implicit = self.implicit_aspects and [
            clear_fields(span, cleared) for span in self.implicit_aspects
        ]
        return type(self)(
            aspects=[clear_fields(aspect, cleared) for aspect in self.aspects],
            implicit_aspects=implicit if "implicit_aspects" in fields else None,
            has_categories=self.has_categories and "category" in fields,
        )

    def inherit_extras(self, source: "Annotation") -> Self:
        """A copy whose spans also have the undeclared keys of their counterparts in `source`."""
        implicit = self.implicit_aspects and _inherit_extras(
            self.implicit_aspects, source.implicit_aspects or []
        )
        aspects = _inherit_extras(self.aspects, source.aspects)
        return self.model_copy(update={"aspects": aspects, "implicit_aspects": implicit})

    def inherit_fields(self, source: "Annotation") -> Self:
        """A copy that takes undeclared keys, and the fields that it does not label, from `source`.

        Opinions are not inherited by an aspect whose polarity differs: they would contradict it.
        """
        result = self.inherit_extras(source)  # Its spans are copies.
        for aspect, counterpart in match_spans(result.aspects, source.aspects):
            aspect.aspect_type = aspect.aspect_type or counterpart.aspect_type
            if aspect.opinions is None and aspect.polarity == counterpart.polarity:
                aspect.opinions = counterpart.opinions
            if not self.has_categories:
                aspect.category = aspect.category or counterpart.category
        if result.implicit_aspects is None:
            result.implicit_aspects = source.implicit_aspects
        elif not self.has_categories:
            for span, other in match_spans(result.implicit_aspects, source.implicit_aspects or []):
                span.category = span.category or other.category
        return result

    def _get_field_values(self, field: LabelField) -> dict[Hashable, Any]:
        if field == "implicit_aspects":
            spans = self.implicit_aspects
            return {} if spans is None else {field: get_pair_keys(spans)}
        if field == "category":
            targets = self.targets if self.has_categories else []
            return {(type(span), *get_span_key(span)): span.category for span in targets}
        return {
            get_span_key(aspect): get_pair_keys(value) if isinstance(value, list) else value
            for aspect in self.aspects
            if (value := getattr(aspect, field)) is not None
        }


def get_span_key(span: Span) -> SpanKey:
    return span.start, span.end


def get_pair_keys(spans: Sequence[Span]) -> set[PairKey]:
    return {(span.start, span.end, span.polarity) for span in spans}


def clear_fields(span: SpanType, fields: Collection[str]) -> SpanType:
    """A copy of `span` with None in each of `fields` that its class declares."""
    declared = type(span).model_fields
    return span.model_copy(update={field: None for field in fields if field in declared})


def match_spans(
    spans: Sequence[SpanType], sources: Sequence[SpanType]
) -> Iterator[tuple[SpanType, SpanType]]:
    """Match one to one, by equal offsets first and then by overlap. Both are sorted by start."""
    unmatched_sources = {get_span_key(source): source for source in sources}
    unmatched_spans = []
    for span in spans:
        if (source := unmatched_sources.pop(get_span_key(span), None)) is not None:
            yield span, source
        else:
            unmatched_spans.append(span)
    remaining = list(reversed(unmatched_sources.values()))
    for span in unmatched_spans:
        while remaining and remaining[-1].end <= span.start:
            remaining.pop()
        if remaining and remaining[-1].start < span.end:
            yield span, remaining.pop()


def _inherit_extras(spans: Sequence[SpanType], sources: Sequence[SpanType]) -> list[SpanType]:
    copies = [span.model_copy() for span in spans]
    for span, source in match_spans(copies, sources):
        if source.model_extra:
            span.__pydantic_extra__ = source.model_extra | (span.model_extra or {})
        if isinstance(span, Aspect) and isinstance(source, Aspect) and span.opinions:
            span.opinions = _inherit_extras(span.opinions, source.opinions or [])
    return copies
