"""Progress bars on standard error, for the commands and the Python API."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

from aspectlens.annotations.schema import Post
from aspectlens.services.inference.sharding import is_main_process
from aspectlens.services.training.settings import TrainProgress


def track_predictions(posts: Iterator[Post], total: int | None = None) -> Iterable[Post]:
    return tqdm(posts, "Predicting", total, unit=" posts", delay=2, mininterval=1, leave=False)


@contextmanager
def track_training() -> Iterator[Callable[[TrainProgress], None]]:
    """Yield the `on_progress` callback of a run."""
    is_quiet = not is_main_process()
    with tqdm(desc="Training", unit="step", delay=0.1, mininterval=1, disable=is_quiet) as bar:

        def show_progress(progress: TrainProgress) -> None:
            bar.total = progress.total_steps
            bar.set_postfix(epoch=progress.epoch, loss=f"{progress.loss:.2f}", refresh=False)
            bar.update(progress.step - bar.n)
            if progress.dev_score is not None and not is_quiet:
                bar.write(f"Epoch {progress.epoch}: dev score {progress.dev_score}", sys.stderr)

        yield show_progress
