"""A Lens encoder's int8 token states, cached on disk so that each text is encoded once."""

import sqlite3
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from aspectlens.annotations.schema import Post
from aspectlens.models.checkpoint import load_checkpoint
from aspectlens.models.features import build_examples
from aspectlens.models.lens.modeling import Lens
from aspectlens.models.lens.onnx_runtime import LensOnnx
from aspectlens.services.inference.loader import load_model
from aspectlens.services.model_store import find_model

LOCK_TIMEOUT_SECONDS = 600


class StateCache:
    """The states of the encoder of the checkpoint `directory`, stored beside that directory."""

    def __init__(self, directory: Path) -> None:
        loaded = load_model(find_model(str(directory)), device="cpu", wait=True)
        assert isinstance(loaded.predictor, LensOnnx)
        self._runtime, self._tokenizer = loaded.predictor, loaded.tokenizer
        path = directory.with_name(f"{directory.name}-states.sqlite")
        self._database = sqlite3.connect(path, LOCK_TIMEOUT_SECONDS)
        self._database.execute("CREATE TABLE IF NOT EXISTS states (key PRIMARY KEY, value)")

    def prefetch(self, posts: Iterable[Post]) -> None:
        """Encode `posts` in groups, which is faster than one at a time."""
        windows = [window for post in posts for window in build_examples(post, self._tokenizer)]
        missing = [window.input_ids for window in windows if not self._read(window.input_ids)]
        for start in range(0, len(missing), self._runtime.group_size):
            self._encode(missing[start : start + self._runtime.group_size])

    def get_states(self, input_ids: Sequence[int]) -> np.ndarray:
        if not (value := self._read(input_ids)):
            return self._encode([input_ids])[0]
        return np.frombuffer(bytearray(value), np.float16).reshape(len(input_ids), -1)

    def load_lens(self, directory: Path) -> Lens:
        """The checkpoint `directory`, which must have the same encoder, reading these states."""
        model = load_checkpoint(directory)
        assert isinstance(model, Lens)
        model.encoder.external_encoder = self.get_states
        return model

    def _read(self, input_ids: Sequence[int]) -> bytes | None:
        query = "SELECT value FROM states WHERE key = ?"
        row = self._database.execute(query, [_get_key(input_ids)]).fetchone()
        return row and row[0]

    def _encode(self, rows: Sequence[Sequence[int]]) -> list[np.ndarray]:
        states = self._runtime.encode_group(rows)
        items = zip(map(_get_key, rows), (array.tobytes() for array in states), strict=True)
        with self._database:
            self._database.executemany("INSERT OR REPLACE INTO states VALUES (?, ?)", items)
        return states


def _get_key(input_ids: Sequence[int]) -> bytes:
    return np.array(input_ids, np.int32).tobytes()
