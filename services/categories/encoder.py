"""The sentence encoder, on ONNX Runtime.

Each text runs alone: dynamic int8 quantization scales activations over a whole batch, so batching
would make an embedding depend on the other texts.
"""

from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray
from onnxruntime import InferenceSession, SessionOptions
from tokenizers import Tokenizer

from aspectlens.models.encoders.hub import get_hub_file

ENCODER_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
EMBEDDING_SIZE = 384
MAX_TOKENS = 96

Vectors = NDArray[np.float32]


@cache
def load_encoder() -> tuple[Tokenizer, InferenceSession]:
    tokenizer = Tokenizer.from_file(str(get_hub_file(ENCODER_REPOSITORY, "tokenizer.json")))
    tokenizer.no_padding()
    tokenizer.enable_truncation(MAX_TOKENS)
    options = SessionOptions()
    options.intra_op_num_threads = 1  # Callers run one text per thread.
    model_path = get_hub_file(ENCODER_REPOSITORY, "onnx/model_quantized.onnx")
    return tokenizer, InferenceSession(model_path, options, providers=["CPUExecutionProvider"])


def normalize(vectors: Vectors) -> Vectors:
    """Scale the last axis to unit length. A zero vector stays zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)


def embed_with_spans(text: str, spans: Sequence[tuple[int, int]]) -> tuple[Vectors, Vectors]:
    """The mean hidden state of all tokens of `text`, and that of the tokens inside `spans`."""
    tokenizer, session = load_encoder()
    encoding = tokenizer.encode(text)
    input_ids = np.array([encoding.ids], dtype=np.int64)
    inputs = {
        "input_ids": input_ids,
        "attention_mask": np.ones_like(input_ids),
        "token_type_ids": np.zeros_like(input_ids),
    }
    hidden_states = session.run(None, inputs)[0][0]  # (tokens, EMBEDDING_SIZE)
    in_span = [
        any(token_start < end and token_end > start for start, end in spans)
        for token_start, token_end in encoding.offsets
    ]
    return normalize(hidden_states.sum(0)), normalize(hidden_states[in_span].sum(0))


@lru_cache(maxsize=20_000)
def embed_phrase(phrase: str) -> Vectors:
    return embed_with_spans(phrase, ())[0]
