from aspectlens.annotations.schema import Aspect, Post
from aspectlens.models.features import build_examples
from aspectlens.models.tokenization import load_tokenizer
from tests.tiny_backbones import build_tiny_roberta


def build_example(text, labels_by_phrase, image=None, **post_fields):
    """One example of `text`, with an aspect for each phrase in `labels_by_phrase`."""
    aspects = [
        Aspect(start=text.index(phrase), end=text.index(phrase) + len(phrase), **labels)
        for phrase, labels in labels_by_phrase.items()
    ]
    post = Post(text=text, aspects=aspects, **post_fields)
    (example,) = build_examples(post, load_tokenizer(build_tiny_roberta()), image)
    return example


def get_spans(example):
    return [(target.first, target.last) for target in example.targets]
