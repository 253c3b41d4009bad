"""Choose a student's thresholds and calibrate it on dev. DMASTE's unseen domains take no part."""

from collections.abc import Sequence
from statistics import mean

import numpy as np
import torch

from aspectlens.annotations.schema import Post
from aspectlens.models.checkpoint import load_checkpoint, save_checkpoint
from aspectlens.models.collator import Batch
from aspectlens.models.config import Calibration, CheckpointConfig
from aspectlens.models.features import Example, build_examples
from aspectlens.models.lens.decoding import (
    AspectOutput,
    WindowOutputs,
    decode_window,
    select_aspects,
)
from aspectlens.models.lens.modeling import Lens
from aspectlens.models.outputs import PredictOptions, WindowPrediction
from aspectlens.models.tokenization import load_tokenizer
from aspectlens.services.inference.loader import get_device_name
from aspectlens.services.training.dev_set import DevSet
from recipes.lens.context import RecipeContext
from recipes.lens.general.metrics import predict_posts, score_set

THRESHOLD_GRID = [0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]
# Other industries take no part: there, people label a request for help as no complaint, though
# it names a problem, and no threshold that rejects those still finds the airlines' complaints.
MAX_FALSE_ALARMS = {"airline": 9}
DEV_STRIDES = {"social": 1, "dmaste-seen": 3, "airline": 1, "luggage": 1}
OBJECTIVE_METRICS = {
    "span_threshold": ("pair_f1",),
    "term_threshold": ("pair_f1", "term_pair_f1", "bag_recall"),
    "opinion_threshold": ("triplet_f1",),
    "implicit_threshold": ("triplet_f1", "complaint_recall"),
    "complaint_threshold": ("triplet_f1", "complaint_recall"),
}


class CachedLens:
    """Runs `model` once for each example at the lowest thresholds, then decodes with `config`."""

    def __init__(self, model: Lens) -> None:
        self.config, self.backbone, self._model = model.config, model.backbone, model
        model.config = self.config.model_copy(
            update=dict.fromkeys(OBJECTIVE_METRICS, THRESHOLD_GRID[0])
        )
        self._outputs: dict[tuple[int, ...], WindowOutputs] = {}

    @torch.no_grad()
    def predict(
        self, examples: Sequence[Example], options: PredictOptions
    ) -> list[WindowPrediction]:
        if options.given:
            return self._model.predict(examples, options)
        missing = [example for example in examples if _get_key(example) not in self._outputs]
        missing.sort(key=lambda example: len(example.input_ids))
        for start in range(0, len(missing), 16):
            batch = Batch.collate(missing[start : start + 16], self._model.device)
            outputs = self._model.run_batch(batch, options)
            self._outputs.update(zip(map(_get_key, batch.examples), outputs, strict=True))
        return [self._decode(example, options) for example in examples]

    def _decode(self, example: Example, options: PredictOptions) -> WindowPrediction:
        text, candidates, output, _ = self._outputs[_get_key(example)]
        assert output is not None and output.opinion_probabilities is not None
        aspects = select_aspects(example, text, self.config, options)
        rows = [candidates.index(aspect) for aspect in aspects]
        output = AspectOutput(*(array[rows] for array in output if array is not None))
        return decode_window(example, WindowOutputs(text, aspects, output), self.config, options)


def tune_thresholds(context: RecipeContext, name: str) -> None:
    source = context.work / f"{name}-text"
    config, model = CheckpointConfig.read(source), load_checkpoint(source).to(get_device_name())
    assert isinstance(model, Lens)
    cached = CachedLens(model)
    dev = {key: context.read_posts(f"dev-{key}")[::stride] for key, stride in DEV_STRIDES.items()}
    for option, metrics in OBJECTIVE_METRICS.items():
        objectives = []
        for threshold in THRESHOLD_GRID:
            cached.config = cached.config.model_copy(update={option: threshold})
            objectives.append(_compute_objective(cached, dev, metrics))
        # Smoothing keeps the choice from following the noise of a few dev posts.
        smoothed = np.convolve(np.pad(objectives, 1, "edge"), [0.25, 0.5, 0.25], "valid")
        threshold = THRESHOLD_GRID[smoothed.argmax()]
        cached.config = cached.config.model_copy(update={option: threshold})
        print(name, option, threshold, np.round(objectives, 1), flush=True)
    tokenizer = load_tokenizer(model.backbone)
    windows = [build_examples(post, tokenizer) for post in dev["social"] + dev["dmaste-seen"]]
    config.calibration = DevSet(windows, finds_spans=True).calibrate(cached, Calibration())
    model.config = cached.config
    save_checkpoint(model, config, context.work / f"{name}-tuned")


def _compute_objective(
    model: CachedLens, dev: dict[str, list[Post]], metrics: tuple[str, ...]
) -> float:
    """The mean F1, plus a fraction of each requested recall, minus any excess of false alarms."""
    names = ["social", "dmaste-seen"]
    names += ["luggage"] if "bag_recall" in metrics else []
    names += list(MAX_FALSE_ALARMS) if "complaint_recall" in metrics else []
    f1_scores, bonus = [], 0.0
    for name in names:
        predicted = predict_posts(model, model.backbone, dev[name], PredictOptions(), Calibration())
        scores = score_set(name, dev[name], predicted)
        f1_scores += [scores[key] for key in metrics if key in scores and key.endswith("f1")]
        bonus += scores.get("complaint_recall", 0) / 5 + scores.get("bag_recall", 0) / 10
        bonus -= max(scores.get("false_alarms", 0) - MAX_FALSE_ALARMS.get(name, 0), 0) / 3
    return mean(f1_scores) + bonus


def _get_key(example: Example) -> tuple[int, ...]:
    return (*example.input_ids, *example.word_ids, *example.build_case_ids().tolist())
