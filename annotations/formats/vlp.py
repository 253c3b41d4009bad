"""VLP-MABSA's JSON list: words, an image name, and aspects as word indexes."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field

from aspectlens.annotations.errors import UserError
from aspectlens.annotations.formats.common.json_text import iter_json_rows, write_json_list
from aspectlens.annotations.formats.common.labels import SHORT_NAMES
from aspectlens.annotations.formats.common.source import Record, Row, Source
from aspectlens.annotations.formats.common.tokens import drop_blank_aspects, join_words, split_words
from aspectlens.annotations.schema import Post

fit_post = drop_blank_aspects


class Term(BaseModel):
    first: int = Field(alias="from")
    end: int = Field(alias="to")
    polarity: str | int | None = None
    term: list[str] | None = None


class Item(BaseModel):
    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)

    words: list[str]
    image_id: str | None = None
    aspects: list[Term] | None = None


def read(source: Source) -> Iterator[Row]:
    return iter_json_rows(source, _parse_item)


def _parse_item(values: Record, source: Source) -> Record:
    item = Item.model_validate(values)
    terms = item.aspects or []
    record = join_words(item.words, [(term.first, term.end, term.polarity) for term in terms])
    for term in terms:
        if term.term and term.term != item.words[term.first : term.end]:
            raise UserError(
                f"Words {term.first}-{term.end} are not the term {' '.join(term.term)[:60]!r}. "
                "Count from 0, end exclusive."
            )
    if item.aspects is None:
        del record["aspects"]
    return (item.model_extra or {}) | record | {"picture": item.image_id}


def write(posts: Iterable[Post], path: Path, losses: Counter[str]) -> None:
    write_json_list((_build_item(post, losses) for post in posts), path)


def _build_item(post: Post, losses: Counter[str]) -> Record:
    words, spans = split_words(post, losses)
    aspects = [
        {
            "from": span.first,
            "to": span.end,
            "polarity": SHORT_NAMES[span.aspect.polarity],
            "term": words[span.first : span.end],
        }
        for span in spans
    ]
    item = {"words": words, "image_id": post.picture or "", "aspects": aspects}
    item["opinions"] = [{"term": []}]
    columns = post.model_extra or {}
    return item | {key: columns[key] for key in ("opinions", "noun") if key in columns}
