"""Run a recipe's stages. A job whose output file exists is skipped, so a rerun resumes."""

import gc
import multiprocessing
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

GC_THRESHOLD = 1_000_000

Stage = Mapping[str, Callable[[], None]]  # Independent jobs, by the file that each writes last.


def run_stages(
    stages: Mapping[str, Stage], work: Path, only: Sequence[str] | None, process_count: int
) -> None:
    work.mkdir(parents=True, exist_ok=True)
    for name, stage in stages.items():
        if only and name not in only:
            continue
        # A process for each job, so that its GPU memory is freed.
        spawn = multiprocessing.get_context("spawn")
        # A job holds millions of objects, which the default threshold would traverse repeatedly.
        with ProcessPoolExecutor(
            process_count, spawn, gc.set_threshold, (GC_THRESHOLD,), max_tasks_per_child=1
        ) as pool:
            futures = [
                pool.submit(job) for file, job in stage.items() if not (work / file).exists()
            ]
        for future in futures:
            future.result()
