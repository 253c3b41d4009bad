"""Predict the aspects of posts. Pages, commands and both APIs call these functions."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice

from aspectlens.annotations.errors import UserError
from aspectlens.annotations.images import ImageError
from aspectlens.annotations.schema import NOT_ENGLISH, Aspect, Domain, Post, Scheme, check_text
from aspectlens.models.config import BENCHMARK_MODEL
from aspectlens.models.encoders.image_input import ImageFile
from aspectlens.models.features import build_examples
from aspectlens.models.outputs import PredictOptions, WindowPrediction
from aspectlens.models.registry import MODEL_REGISTRY
from aspectlens.services.inference.language import is_foreign
from aspectlens.services.inference.loader import LoadedModel, get_core_count, load_model
from aspectlens.services.inference.postprocessing import build_predicted_post, predict_windows
from aspectlens.services.model_store import DEFAULT_MODEL, ModelInfo, find_model

MAX_CACHED_CHARACTERS = 2_000_000  # Of the texts whose predictions one call reuses.

_SCHEME_DOMAINS: dict[Scheme | None, Domain] = {"twitter": "posts", "semeval": "reviews"}

_active_single_calls: set[object] = set()


def predict(
    posts: Iterable[Post],
    model: str = DEFAULT_MODEL,
    *,
    scheme: Scheme | None = None,
    given: bool = False,
    fill_missing: bool = False,
    attention: bool = False,
    explain: bool = False,
    domain: Domain | None = None,
    device: str | None = None,
    wait_for_export: bool = False,
    use_export: bool = True,
) -> Iterator[Post]:
    """A prediction for each post, in order, as a stream. A post that fails carries `error`.

    PyTorch answers until the model's int8 export is ready, unless `wait_for_export` is set. Without
    `use_export`, PyTorch always answers and no export is started.
    """
    options = PredictOptions(given, attention, explain, fill_missing)
    load = partial(load_model, device=device, wait=wait_for_export, use_export=use_export)
    job, stream = _Job.create(model, scheme, options, domain, load), iter(posts)
    pending: deque[Future[list[Post]]] = deque()
    loaded = load(job.info)
    with ThreadPoolExecutor(get_core_count()) as pool:
        while chunk := list(islice(stream, loaded.chunk_size)):
            pending.append(pool.submit(job.run, chunk))
            while len(pending) >= loaded.max_pending_chunks:
                yield from pending.popleft().result()
            if loaded.is_fallback:
                loaded = load(job.info)
        while pending:
            yield from pending.popleft().result()


def predict_one(
    post: Post,
    model: str = DEFAULT_MODEL,
    *,
    scheme: Scheme | None = None,
    given: bool = False,
    fill_missing: bool = False,
    attention: bool = False,
    explain: bool = False,
    domain: Domain | None = None,
    device: str | None = None,
) -> Post:
    """One prediction, on all cores if no other such call is running."""
    options = PredictOptions(given, attention, explain, fill_missing)
    load = partial(load_model, device=device, use_all_cores=not _active_single_calls)
    _active_single_calls.add(call := object())
    try:
        return _Job.create(model, scheme, options, domain, load).run([post])[0]
    finally:
        _active_single_calls.discard(call)


def warm_up(model: str = DEFAULT_MODEL, *, wait: bool = False, with_images: bool = False) -> None:
    """Download and load what the first prediction needs; with `wait`, the int8 export too."""
    load_model(find_model(model), wait=wait, use_all_cores=True, with_images=with_images)
    predict_one(Post(text="This is a fine day for a walk in Lisbon"), model)


@dataclass
class _Job:
    info: ModelInfo
    span_finder: ModelInfo | None  # For a model that only classifies given spans.
    scheme: Scheme | None
    options: PredictOptions
    domain: Domain | None
    load: Callable[..., LoadedModel]
    # By text, for posts whose prediction depends on nothing else.
    cached_predictions: dict[str, list[WindowPrediction]] = field(default_factory=dict)
    cached_characters: int = 0

    @classmethod
    def create(
        cls,
        model: str,
        scheme: Scheme | None,
        options: PredictOptions,
        domain: Domain | None,
        load: Callable[..., LoadedModel],
    ) -> "_Job":
        # A domain selects among the benchmarks' conventions, unless a scheme is named too.
        model_scheme = scheme or ("twitter" if domain else None)
        info = find_model(model, model_scheme)
        needs_spans = not (options.given or info.finds_spans)
        span_finder = find_model(DEFAULT_MODEL, model_scheme) if needs_spans else None
        return cls(info, span_finder, scheme, options, domain, load)

    def run(self, posts: Sequence[Post]) -> list[Post]:
        checked = [self._check_post(post) for post in posts]
        valid = [post for post, _ in checked if not post.error]
        images = [image for post, image in checked if not post.error]
        if self.span_finder:
            found = self._predict(self.span_finder, valid, [None] * len(valid), PredictOptions())
            given = [_keep_spans(post) for post in found]
            results = self._predict(self.info, given, images, replace(self.options, given=True))
            _apply_span_probabilities(results, found)
        else:
            results = self._predict(self.info, valid, images, self.options)
        remaining = iter(results)
        return [post if post.error else next(remaining) for post, _ in checked]

    def _check_post(self, post: Post) -> tuple[Post, ImageFile | None]:
        """The post with its model's name and any error or warning, and its image if readable."""
        # A file reader's error stands; an earlier model's is discarded, since this call retries.
        error, warning = (None, None) if post.model else (post.error, post.warning)
        post = post.as_label()
        post.model = self.info.name
        try:
            check_text(post.text)
        except UserError as text_error:
            error = error or str(text_error)
        if self.options.given and post.aspects is None:
            error = error or 'The post has no "aspects" to classify. Add spans, or find them.'
        if error or not self.options.given:
            post.aspects = post.implicit_aspects = None
        if error:
            post.error = error
            return post, None
        post.complete = post.complete or not self.options.given
        image, warnings = None, [warning] if warning else []
        try:
            image = ImageFile.from_path(post.picture) if post.picture else None
        except ImageError as image_error:
            warnings.append(f"{image_error} The prediction is text-only.")
        if is_foreign(post.text):
            warnings.append(NOT_ENGLISH)
        post.warning = " ".join(warnings) or None
        return post, image

    def _predict(
        self,
        info: ModelInfo,
        posts: Sequence[Post],
        images: Sequence[ImageFile | None],
        options: PredictOptions,
    ) -> list[Post]:
        if any(images) and not (options.attention or info.images_affect_polarity):
            images = [None] * len(posts)
        loaded = self.load(info, with_images=any(images))
        domain = self.domain
        # A scheme decides which spans are found, so given spans do not need its domain.
        if info.shipped and info.name == BENCHMARK_MODEL and not options.given:
            domain = domain or _SCHEME_DOMAINS.get(self.scheme)
        if not MODEL_REGISTRY[info.system].reads_domain:
            domain = None
        windows = [
            build_examples(post, loaded.tokenizer, image, domain)
            for post, image in zip(posts, images, strict=True)
        ]
        is_cacheable = [
            not (options.given or options.explain or image or post.caption or post.anps)
            for post, image in zip(posts, images, strict=True)
        ]
        predictions = {
            index: cached
            for index, post in enumerate(posts)
            if is_cacheable[index] and (cached := self.cached_predictions.get(post.text))
        }
        missing = [index for index in range(len(posts)) if index not in predictions]
        computed = predict_windows(loaded.predictor, [windows[i] for i in missing], options)
        for index, prediction in zip(missing, computed, strict=True):
            predictions[index] = prediction
            if is_cacheable[index] and not loaded.is_fallback:
                self._cache_prediction(posts[index].text, prediction)
        calibration = info.config.calibration
        return [
            build_predicted_post(post, windows[index], predictions[index], options, calibration)
            for index, post in enumerate(posts)
        ]

    def _cache_prediction(self, text: str, prediction: list[WindowPrediction]) -> None:
        self.cached_characters += len(text)
        if self.cached_characters > MAX_CACHED_CHARACTERS:
            self.cached_predictions, self.cached_characters = {}, len(text)
        self.cached_predictions[text] = prediction


def _keep_spans(post: Post) -> Post:
    """`post` without the span finder's opinions, which are not the classifier's."""
    aspects = [
        Aspect(start=aspect.start, end=aspect.end, text=aspect.text, aspect_type=aspect.aspect_type)
        for aspect in post.aspects or ()
    ]
    return post.model_copy(update={"aspects": aspects, "implicit_aspects": None})


def _apply_span_probabilities(results: Sequence[Post], found: Sequence[Post]) -> None:
    """Multiply each classifier confidence by the span finder's probability of the span."""
    for result, source in zip(results, found, strict=True):
        for aspect, span in zip(result.aspects or (), source.aspects or (), strict=True):
            if aspect.confidence and span.confidence and span.probabilities:
                span_probability = min(span.confidence / max(span.probabilities.values()), 1.0)
                aspect.confidence = round(aspect.confidence * span_probability, 6)
