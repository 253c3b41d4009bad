"""A teacher's labels for unlabelled texts, and for the fields that review sets lack."""

from aspectlens.annotations.schema import Domain, Post
from aspectlens.models.config import Calibration
from aspectlens.models.lens.decoding import MIN_CANDIDATE_PROBABILITY
from aspectlens.models.lens.modeling import Lens
from aspectlens.models.outputs import PredictOptions
from aspectlens.services.evaluation.conventions import drop_handles
from recipes.lens.general.metrics import has_complaint, predict_posts

IMPLICIT_THRESHOLD = 0.35
MAX_OVERRULED_CONFIDENCE = 0.85  # A whole-post label removes only negative findings below this.


class Labeller:
    """`reads_domain` says whether `teacher` was trained with each set's domain in its input."""

    def __init__(self, teacher: Lens, reads_domain: bool) -> None:
        self._teacher, self._reads_domain = teacher, reads_domain
        update = {"implicit_threshold": MIN_CANDIDATE_PROBABILITY}  # See `reconcile_findings`.
        teacher.config = teacher.config.model_copy(update=update)

    def label_posts(self, posts: list[Post]) -> list[Post]:
        return [*filter(None, map(reconcile_findings, self._predict(posts, "posts")))]

    def label_reviews(self, reviews: list[Post]) -> list[Post]:
        labelled = self._add_entities(self._predict(reviews, "reviews"))
        return [*filter(None, map(reconcile_findings, labelled))]

    def complete_reviews(self, reviews: list[Post]) -> list[Post]:
        """People's labels, with the teacher's aspect types and neutral entities."""
        for review, typed in zip(reviews, self._predict(reviews, "posts", given=True), strict=True):
            for aspect, prediction in zip(review.aspects or (), typed.aspects or (), strict=True):
                aspect.aspect_type = prediction.aspect_type
        return self._add_entities(reviews)

    def _add_entities(self, reviews: list[Post]) -> list[Post]:
        return [*map(_merge_entities, reviews, self._predict(reviews, "posts"))]

    def _predict(self, posts: list[Post], domain: Domain, given: bool = False) -> list[Post]:
        return predict_posts(
            self._teacher,
            self._teacher.backbone,
            posts,
            PredictOptions(given=given, fill_missing=given),
            Calibration(),
            domain if self._reads_domain else None,
        )


def reconcile_findings(post: Post) -> Post | None:
    """Keep confident implicit aspects, and make the findings agree with a whole-post label.

    A known complaint keeps its best negative candidate. None means that the labels conflict.
    """
    candidates = post.implicit_aspects or []
    post.implicit_aspects = [s for s in candidates if (s.confidence or 0) > IMPLICIT_THRESHOLD]
    is_complaint = (post.model_extra or {}).get("is_complaint")
    negative = [span for span in candidates if span.polarity == "negative"]
    if is_complaint and negative and not has_complaint(post):
        post.implicit_aspects.append(max(negative, key=lambda span: span.confidence or 0))
        post.implicit_aspects.sort(key=lambda span: span.start)
    if is_complaint is False:
        _remove_uncertain_negatives(post)
    return post if is_complaint in (None, has_complaint(post)) else None


def _remove_uncertain_negatives(post: Post) -> None:
    findings = (*(drop_handles(post).aspects or ()), *(post.implicit_aspects or ()))
    if any(
        span.polarity == "negative" and (span.confidence or 0) > MAX_OVERRULED_CONFIDENCE
        for span in findings
    ):
        return
    post.implicit_aspects = [s for s in post.implicit_aspects or () if s.polarity != "negative"]
    post.aspects = [
        aspect
        for aspect in post.aspects or ()
        if aspect.polarity != "negative" or aspect.aspect_type == "entity"
    ]
    for aspect in post.aspects:
        aspect.opinions = [span for span in aspect.opinions or () if span.polarity != "negative"]
        if aspect.polarity == "negative":
            aspect.polarity, aspect.probabilities = "neutral", None


def _merge_entities(review: Post, prediction: Post) -> Post:
    """Review sets mark only what is evaluated, so any other entity is neutral."""
    aspects = review.aspects or []
    entities = [
        entity.as_label().model_copy(update={"polarity": "neutral", "opinions": []})
        for entity in prediction.aspects or ()
        if entity.aspect_type == "entity"
        and all(entity.end <= other.start or other.end <= entity.start for other in aspects)
    ]
    return review.model_copy(update={"aspects": sorted(aspects + entities, key=lambda a: a.start)})
