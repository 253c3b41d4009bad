"""The directories of a recipe run, and the posts that its stages save."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from aspectlens.annotations.atomic_write import atomic_write
from aspectlens.annotations.schema import Post
from aspectlens.models.config import DEFAULT_BACKBONE
from aspectlens.services.training.settings import TrainProgress

SMALL_BACKBONE = "sentence-transformers/all-MiniLM-L6-v2"


@dataclass(frozen=True)
class RecipeContext:
    data: Path
    work: Path
    teacher_backbone: str = "FacebookAI/roberta-large"
    student_backbone: str = DEFAULT_BACKBONE
    use_teachers: bool = True  # They need a GPU.
    sample: int | None = None  # For a trial run: the maximum length of any list of posts.

    def limit_posts(self, posts: list[Post]) -> list[Post]:
        return posts[: self.sample]

    def write_posts(self, name: str, posts: Iterable[Post]) -> None:
        with atomic_write(self.work / f"{name}.jsonl") as file:
            file.writelines(f"{json.dumps(post.to_record())}\n".encode() for post in posts)

    def read_posts(self, pattern: str, rows: slice = slice(None)) -> list[Post]:
        """The `rows` of every file whose stem matches the glob `pattern`."""
        return [
            Post.model_validate_json(line)
            for path in sorted(self.work.glob(f"{pattern}.jsonl"))
            for line in path.read_bytes().splitlines()[rows][: self.sample]
        ]


def log_progress(name: str, progress: TrainProgress) -> None:
    if progress.dev_score is not None or progress.step % 500 == 100:
        print(
            f"{name}: step {progress.step}/{progress.total_steps}, loss {progress.loss:.2f}, "
            f"dev {progress.dev_score}, {progress.remaining_seconds:.0f} s left",
            flush=True,
        )
