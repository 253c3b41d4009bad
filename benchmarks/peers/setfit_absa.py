"""SetFit ABSA, on the two encoders that its guide uses."""

from typing import Any

from benchmarks.peers.predictor import Predict

BACKBONES = ["sentence-transformers/all-MiniLM-L6-v2", "sentence-transformers/all-mpnet-base-v2"]
PIPELINE = "en_core_web_sm"


def train(posts: list[dict[str, Any]], steps: int) -> None:
    """Each encoder takes `steps` contrastive steps, and each head is fitted on all `posts`."""
    from datasets import Dataset
    from setfit import AbsaModel, AbsaTrainer, TrainingArguments

    rows = [
        {
            "text": post["text"],
            "span": aspect["text"],
            "label": aspect["polarity"],
            "ordinal": post["text"][: aspect["start"]].count(aspect["text"]),
        }
        for post in posts
        for aspect in post["aspects"]
        if aspect["polarity"]
    ]
    model = AbsaModel.from_pretrained(*BACKBONES, spacy_model=PIPELINE)
    arguments = TrainingArguments(max_steps=steps, save_strategy="no", report_to="none")
    AbsaTrainer(model, args=arguments, train_dataset=Dataset.from_list(rows)).train()
    model.save_pretrained("aspect", "polarity")


def load() -> Predict:
    from setfit import AbsaModel

    model = AbsaModel.from_pretrained("aspect", "polarity", spacy_model=PIPELINE)
    return lambda texts: [
        [(aspect["span"], str(aspect["polarity"])) for aspect in aspects]
        for aspects in model.predict(texts)
    ]
