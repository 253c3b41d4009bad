"""The cost of everything after prediction, on a large collection."""

import resource
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle, islice
from typing import Annotated

import typer

from aspectlens.services.categories.definitions import load_categories
from aspectlens.services.categories.encoder import load_encoder
from aspectlens.services.categories.findings import embed_findings
from aspectlens.services.categories.taxonomy import CategoryEdit, Taxonomy
from aspectlens.services.collection.analysis import Analysis
from aspectlens.services.collection.query import Filter, Query
from aspectlens.services.collection.report import write_analysis_report
from aspectlens.services.inference.predictor import predict, warm_up
from benchmarks.collection.accuracy import (
    AIRLINE_CATEGORIES,
    DataArgument,
    build_analysis,
    load_airline_posts,
)

SAMPLE_SIZE = 1500  # Its findings fit the embedding cache, so its copies cost no embedding.


def measure_scale(
    data: DataArgument,
    post_count: Annotated[int, typer.Option("--posts")] = 100_000,
    model: str = "lens",
) -> None:
    """Time prediction and embedding on a sample and scale them; run the rest at full size."""
    posts = load_airline_posts(data, "test")[:SAMPLE_SIZE]
    warm_up(model, wait=True)
    load_encoder()
    start = time.process_time()
    sample = list(predict(posts, model, wait_for_export=True))
    prediction_seconds = (time.process_time() - start) * post_count / len(sample)
    start = time.process_time()
    embed_findings(sample)
    embedding_seconds = (time.process_time() - start) * post_count / len(sample)

    start = time.process_time()
    copies = (
        post.model_copy(update={"id": str(index)}) for index, post in enumerate(cycle(sample))
    )
    with build_analysis(islice(copies, post_count)) as analysis:
        for name in ("report.html", "report.xlsx"):
            write_analysis_report(analysis, Query(), analysis.directory / name, lambda post: post)
        other_seconds = time.process_time() - start
        ratio = (embedding_seconds + other_seconds) / prediction_seconds
        print(
            f"CPU seconds for {post_count:,} posts: prediction {prediction_seconds:.0f}, embedding "
            f"{embedding_seconds:.0f}, storing and reporting {other_seconds:.0f} ({ratio:.1%})"
        )
        _time_interactions(analysis)
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    print(f"Peak memory, with the model: {peak / 10**6:.0f} MB")


def _time_interactions(analysis: Analysis) -> None:
    @contextmanager
    def time_summary(label: str, query: Query) -> Iterator[None]:
        start, cpu_start = time.perf_counter(), time.process_time()
        yield
        analysis.summarize(analysis.build_scope(query)).model_dump_json()
        cpu_seconds = time.process_time() - cpu_start
        print(f"{label}: {time.perf_counter() - start:.2f} s ({cpu_seconds:.2f} s of CPU)")

    with time_summary("Filter", Query(filters=[Filter(column="airline", values=["United"])])):
        pass
    with time_summary("Compare by another column", Query(by="negativereason")):
        pass
    with time_summary("A new list of categories", Query()):
        analysis.save_taxonomy(Taxonomy.from_definitions(load_categories(AIRLINE_CATEGORIES)))
    with time_summary("Merge two categories", Query()):
        analysis.edit_taxonomy(
            CategoryEdit(action="merge", source="Damaged Luggage", target="Lost Luggage")
        )
