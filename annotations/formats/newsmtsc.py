"""NewsMTSC: news sentences in which only some people are labelled. Read only."""

from collections.abc import Iterator

from pydantic import BaseModel, Field

from aspectlens.annotations.formats.common.json_text import iter_json_rows
from aspectlens.annotations.formats.common.source import Record, Row, Source

POLARITY_CODES = {"2": "negative", "4": "neutral", "6": "positive"}


class Target(BaseModel):
    start: int = Field(alias="from")
    end: int = Field(alias="to")
    text: str = Field(alias="mention", default="")
    polarity: float | str


class Sentence(BaseModel):
    primary_gid: str | None = None
    sentence_normalized: str
    targets: list[Target]


def read(source: Source) -> Iterator[Row]:
    source.label_codes = POLARITY_CODES
    return iter_json_rows(source, _parse_sentence)


def _parse_sentence(record: Record, source: Source) -> Record:
    sentence = Sentence.model_validate(record)
    return {
        **{key: value for key, value in record.items() if key not in Sentence.model_fields},
        "id": sentence.primary_gid,
        "text": sentence.sentence_normalized,
        "complete": False,
        **source.resolve_overlaps([target.model_dump() for target in sentence.targets]),
    }
