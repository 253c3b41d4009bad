"""Import published data sets and other tools' exports, and count what the store then holds."""

from itertools import zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from aspectlens.annotations.db.queries import iter_stored_posts
from aspectlens.annotations.db.store import Store
from aspectlens.annotations.formats import PostReader, ReadOptions
from aspectlens.annotations.formats.common.source import OVERLAPPING_ASPECTS
from aspectlens.annotations.schema import POLARITIES
from aspectlens.annotations.startup import open_store
from aspectlens.services.export_report import SpanCounts
from aspectlens.services.exporting import ExportOptions, export_project
from aspectlens.services.importing import import_file

FILES = (
    "twitter201?/tombert/*",
    "twitter201?/vlp/*",
    "twitter201?/conll/*",
    "twitter201?/derived/kef_*",
    "memd/*/*",
    "dmaste/*/*",
    "oats/*/*",
    "semeval2014/*.xml",
    "acl14_twitter/*.raw",
    "newsmtsc/*.jsonl",
    "mvsa_single/originals",
    "exports/pyabsa/*",
    "exports/label_studio/*",
    "exports/doccano/*",
    "exports/prodigy/*",
)
COLUMNS = ["File", "Format", "Posts", "Negative", "Neutral", "Positive", "No polarity"]
COLUMNS += ["Overlapping", "Opinions", "Implicit", "Lines changed by export"]
ENCODINGS = {"paper_reviews_sentiment_es.jsonl": "cp1252", "originals": "gb18030"}


def count_changed_lines(store: Store, project: str, path: Path, format_name: str) -> int:
    output_path = store.home / f"out{path.suffix}"
    export_project(store, project, output_path, ExportOptions(format_name))
    exported, original = output_path.read_bytes().split(b"\n"), path.read_bytes().split(b"\n")
    return sum(left != right for left, right in zip_longest(exported, original))


def measure_file(store: Store, project: str, path: Path) -> list[object]:
    # Most of the tools' files mark entities, not sentiment.
    labels = {"*": "none"} if project.startswith("exports") else {}
    reader = PostReader(path, ReadOptions(encoding=ENCODINGS.get(path.name), labels=labels))
    import_file(store, project, reader, allow_missing_images=True)
    posts = [stored.post for stored in iter_stored_posts(store, project, labelled_only=False)]
    counts = SpanCounts()
    for post in posts:
        counts.add(post)
    file_format = reader.files[0][1]
    is_compared = project.startswith("twitter") and file_format.suffix
    return [
        project,
        file_format.name,
        len(posts),
        *(counts.polarities[name] for name in (*POLARITIES, "no polarity")),
        sum(len(getattr(post, OVERLAPPING_ASPECTS, ())) for post in posts),
        counts.opinion_count,
        counts.implicit_count,
        count_changed_lines(store, project, path, file_format.name) if is_compared else "",
    ]


def main(
    data_directory: Path,
    only: Annotated[str, typer.Option(help="Only the files whose path contains this.")] = "",
) -> None:
    print(f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|")
    with TemporaryDirectory() as home, open_store(Path(home)) as store:
        for path in (path for pattern in FILES for path in sorted(data_directory.glob(pattern))):
            if only in (name := path.relative_to(data_directory).as_posix()):
                print(f"| {' | '.join(map(str, measure_file(store, name, path)))} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
