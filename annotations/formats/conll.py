"""CoNLL: a token and its tag on each line, under `IMGID:` as in Twitter-15/17."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from aspectlens.annotations.errors import UserError
from aspectlens.annotations.formats.common.image_paths import is_image_name
from aspectlens.annotations.formats.common.labels import SHORT_NAMES
from aspectlens.annotations.formats.common.source import Record, Row, Source
from aspectlens.annotations.formats.common.tokens import (
    TAG,
    decode_tags,
    drop_blank_aspects,
    encode_tags,
    iter_blocks,
    join_words,
    split_words,
)
from aspectlens.annotations.schema import Post

IMAGE_PREFIX = "IMGID:"
TERM_TAGS = {"O", "B-AE", "I-AE", "B-OE", "I-OE"}  # CMMT's third column: aspect, opinion or none.
COMMENT = re.compile(r"# ?[\w ]+ = .*|-DOCSTART-.*")

fit_post = drop_blank_aspects


def _is_image_line(line: str) -> bool:
    return line.startswith(IMAGE_PREFIX) and "\t" not in line


def read(source: Source) -> Iterator[Row]:
    for line_number, lines in iter_blocks(source, _is_image_line):
        if lines := [line for line in lines if "\t" in line or not COMMENT.fullmatch(line)]:
            yield source.parse_row(f"line {line_number}", _parse_block, lines)


def _parse_block(lines: list[str], source: Source) -> Record:
    image_id = lines.pop(0).removeprefix(IMAGE_PREFIX).strip() if _is_image_line(lines[0]) else ""
    rows = [re.split(" *\t[ \t]*" if "\t" in line else " +", line) for line in lines]
    if not rows or len(rows[0]) < 2 or any(len(row) != len(rows[0]) for row in rows):
        raise UserError("Each line of this post needs a token and the same number of tags.")
    words, *columns = zip(*rows, strict=True)
    starts_with_tags = all(map(TAG.fullmatch, columns[0]))
    has_term_tags = len(columns) == 2 and starts_with_tags and set(columns[1]) <= TERM_TAGS
    record = join_words(words, decode_tags(columns[0 if has_term_tags else -1]))
    if has_term_tags:
        record["term_tags"] = " ".join(columns[1])
    if image_id:
        record["picture"] = image_id if is_image_name(image_id) else f"{image_id}.jpg"
    return record


def write(posts: Iterable[Post], path: Path, losses: Counter[str]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        for post in posts:
            words, spans = split_words(post, losses)
            labelled = [(span.first, span.end, SHORT_NAMES[span.aspect.polarity]) for span in spans]
            columns = [words, encode_tags(len(words), labelled)]
            if isinstance(imported := (post.model_extra or {}).get("term_tags"), str):
                columns.append(_update_term_tags(columns[1], imported.split()))
            file.write(f"{IMAGE_PREFIX}{(post.picture or '').removesuffix('.jpg')}\n")
            file.writelines("\t".join(row) + "\n" for row in zip(*columns, strict=True))
            file.write("\n")


def _update_term_tags(tags: list[str], imported: list[str]) -> list[str]:
    """The imported opinion tags, with the current aspects."""
    imported = imported if len(imported) == len(tags) else ["O"] * len(tags)
    return [
        old if old.endswith("-OE") else "O" if tag == "O" else f"{tag[0]}-AE"
        for tag, old in zip(tags, imported, strict=True)
    ]
