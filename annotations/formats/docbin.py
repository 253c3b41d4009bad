"""spaCy's DocBin, which is read and written whole. Aspects are entities, labelled by polarity."""

import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from spacy.tokens import Doc, DocBin, Span
from spacy.vocab import Vocab

from aspectlens.annotations.errors import UserError
from aspectlens.annotations.formats.common.json_text import dump_json, parse_object
from aspectlens.annotations.formats.common.source import Record, Row, Source
from aspectlens.annotations.formats.common.tokens import tokenize_post
from aspectlens.annotations.formats.common.tool_exports import build_task_fields
from aspectlens.annotations.schema import Post

MAX_UNPACKED_BYTES = 500 * 10**6
USER_DATA_KEY = "aspectlens"


def read(source: Source) -> Iterator[Row]:
    for document_number, doc in enumerate(_iter_docs(source), 1):
        yield source.parse_row(f"document {document_number}", _parse_doc, doc)


def _iter_docs(source: Source) -> Iterator[Doc]:
    name, max_bytes = source.path.name, min(MAX_UNPACKED_BYTES, source.options.max_unpacked_bytes)
    compressed = source.path.read_bytes()
    try:
        decompressor, size, remainder = zlib.decompressobj(), 0, compressed
        while remainder and size <= max_bytes:
            size += len(decompressor.decompress(remainder, 1 << 24))
            remainder = decompressor.unconsumed_tail
        if size <= max_bytes:
            yield from DocBin(store_user_data=True).from_bytes(compressed).get_docs(Vocab())
            return
    except Exception as error:  # spaCy has no exception type for a damaged file.
        raise UserError(
            f"{name} is damaged or is not a DocBin. Save it again.", "damaged_file"
        ) from error
    raise UserError(
        f"{name} unpacks to over {max_bytes // 10**6:,} MB. Split it.", "file_too_large"
    )


def _parse_doc(doc: Doc, source: Source) -> Record:
    fields = doc.user_data.get(USER_DATA_KEY)
    record = (parse_object(fields) if isinstance(fields, str) else {}) | {"text": doc.text}
    spans = list(doc.ents) or [span for group in doc.spans.values() for span in group]
    if spans or doc.has_annotation("ENT_IOB") or doc.spans:
        aspects = [
            {
                "start": span.start_char,
                "end": span.end_char,
                "text": span.text,
                "polarity": span.label_,
            }
            for span in spans
        ]
        record |= source.resolve_overlaps(aspects)
    return record


def write(posts: Iterable[Post], path: Path, losses: Counter[str]) -> None:
    vocab = Vocab()
    docs = DocBin(attrs=["ENT_IOB", "ENT_TYPE"], store_user_data=True)
    for post in posts:
        tokens = tokenize_post(post)
        words = [post.text[start:end] for start, end, _ in tokens]
        doc = Doc(vocab, words, [has_space for _, _, has_space in tokens])
        if post.aspects is not None:
            starts = {start: index for index, (start, _, _) in enumerate(tokens)}
            ends = {end: index + 1 for index, (_, end, _) in enumerate(tokens)}
            entities = [
                Span(doc, starts[aspect.start], ends[aspect.end], aspect.polarity or "aspect")
                for aspect in post.aspects
            ]
            doc.set_ents(entities, default="outside" if post.complete else "missing")
        fields = build_task_fields(post)
        if post.aspects == []:
            fields["aspects"] = []
        del fields["text"]
        doc.user_data[USER_DATA_KEY] = dump_json(fields)
        docs.add(doc)
    docs.to_disk(path)
