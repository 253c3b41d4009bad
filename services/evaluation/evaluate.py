"""Score a model on labelled posts."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from aspectlens.annotations.errors import Option, UserError
from aspectlens.annotations.schema import CategoryDefinition, Domain, Post, Scheme
from aspectlens.services.evaluation.comparison import Predictions
from aspectlens.services.evaluation.conventions import (
    ScoredSplit,
    drop_handles,
    follows_twitter15,
    get_convention,
    trim_hashtags,
)
from aspectlens.services.evaluation.metrics import (
    collect_outcomes,
    compute_calibration_error,
    count_matches,
    get_overlapping_aspects,
    keep_spans_only,
)
from aspectlens.services.model_store import DEFAULT_MODEL, find_model
from aspectlens.services.prediction import is_worth_exporting, predict_with_categories

ProgressWrapper = Callable[[Iterator[Post], int], Iterable[Post]]

TWITTER15_MAPPING = "Twitter-15: a leading # is trimmed from spans; predicted @handles are dropped"
REVIEW_SET_MAPPING = (
    "review set: predicted neutral entities are dropped; "
    "texts with overlapping or two-polarity aspects count only for triplets"
)


def evaluate(
    posts: Iterable[Post],
    model: str = DEFAULT_MODEL,
    *,
    scheme: Scheme | None = None,
    categories: Sequence[CategoryDefinition] = (),
    domain: Domain | None = None,
    split: ScoredSplit | None = None,
    format_names: Iterable[str] = (),
    track_progress: ProgressWrapper = lambda stream, total: stream,
) -> dict[str, Any]:
    """The scores of `model` on `split`: by default the test rows, else the dev rows.

    `format_names`, the formats that `posts` were read from, select the default scheme and the
    benchmark's mapping. `track_progress` wraps each of the two prediction passes.
    """
    split, selected = select_split(list(posts), split)
    convention = get_convention(format_names)
    infers_domain = not (scheme or convention.implies_domain)
    scheme, review_set = scheme or convention.scheme, convention.is_review_set
    info = find_model(model, scheme)
    is_twitter15 = convention.may_be_twitter15 and follows_twitter15(selected)
    gold = [trim_hashtags(post) for post in selected] if is_twitter15 else selected
    gold = gold + _separate_overlapping_targets(gold)
    predicted, given = predict_for_scoring(
        gold,
        info.name if info.shipped else model,
        track_progress,
        scheme=None if infers_domain else scheme,
        categories=categories,
        domain=domain,
        use_export=info.shipped or is_worth_exporting(gold),
    )
    mapping = REVIEW_SET_MAPPING if review_set else None
    if is_twitter15:
        predicted = [trim_hashtags(drop_handles(post)) for post in predicted]
        mapping = TWITTER15_MAPPING
    counts = count_matches(gold, predicted, given, review_set=review_set)
    calibrated = predicted if any(post.complete for post in gold) else given
    outcomes = collect_outcomes(gold, calibrated, review_set=review_set)
    return {
        "model": info.name,
        "scheme": info.scheme or (scheme if info.shipped and scheme != "general" else None),
        "mapping": mapping,
        "split": split,
        **counts.compute_scores(),
        "calibration_error": compute_calibration_error(outcomes),
        "posts": len(selected),
        "aspects": sum(len(post.aspects or ()) for post in gold),
        "predicted_aspects": sum(len(post.aspects or ()) for post in predicted),
        "errors": sum(bool(post.error) for post in given),
    }


def select_split(posts: list[Post], split: ScoredSplit | None) -> tuple[ScoredSplit, list[Post]]:
    """The split to score, and its labelled posts. Train rows are selected only on request."""
    if split is None:
        present = {post.split for post in posts}
        if "train" in present and not present & {"dev", "test"}:
            raise UserError(
                "There are train rows but no dev or test rows, and a score on rows that a model "
                "was trained on is too high. Give test rows, or add {option} to score these.",
                "only_train_rows",
                Option("split", "all"),
            )
        split = "test" if "test" in present else "dev" if "dev" in present else "all"
    gold = [post for post in posts if post.aspects is not None and split in ("all", post.split)]
    if not gold:
        subject = "post" if split == "all" else f"{split} row"
        message = f'No {subject} has "aspects", so there is nothing to score. Label some first.'
        raise UserError(message, "no_labelled_posts")
    return split, gold


def predict_for_scoring(
    gold: Sequence[Post],
    model: str,
    track_progress: ProgressWrapper = lambda stream, total: stream,
    *,
    categories: Sequence[CategoryDefinition] = (),
    **options: Any,
) -> Predictions:
    """Predict `gold` without its labels: the complete posts' spans, then every gold span."""

    def run_pass(posts: list[Post], **pass_options: Any) -> list[Post]:
        stream = predict_with_categories(posts, model, **options, **pass_options)
        return list(track_progress(stream, len(posts))) if posts else []

    unlabelled = [
        post.model_copy(update={"aspects": None, "implicit_aspects": None}) for post in gold
    ]
    results = iter(run_pass([post for post in unlabelled if post.complete]))
    predicted = [next(results) if post.complete else post for post in unlabelled]
    has_categories = any(aspect.category for post in gold for aspect in post.aspects or ())
    category_options = {"fill_missing": True, "categories": categories} if has_categories else {}
    spans = [keep_spans_only(post) for post in gold]
    return Predictions(predicted, run_pass(spans, given=True, **category_options))


def _separate_overlapping_targets(posts: Iterable[Post]) -> list[Post]:
    """Where only given targets are scored, each one that overlaps another is a post of its own."""
    return [
        post.model_copy(update={"aspects": [aspect]})
        for post in posts
        if not post.complete
        for aspect in get_overlapping_aspects(post)
    ]
