"""SemEval ABSA XML: aspect terms (2014) or opinion targets (2015, 2016), with offsets."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, SubElement, indent, tostring

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse
from pydantic import BaseModel, ConfigDict, Field

from aspectlens.annotations.errors import Option, UserError
from aspectlens.annotations.formats.common.source import MAX_ROW_LENGTH, Record, Row, Source
from aspectlens.annotations.schema import Post

MAX_NESTING = 20
MAX_ELEMENTS = 50_000  # In one sentence.
INVALID_XML_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class Term(BaseModel):
    model_config = ConfigDict(extra="allow")

    start: int = Field(alias="from")
    end: int = Field(alias="to")
    text: str
    polarity: str | None = None


class _LimitedFile:
    """Raises when more than `MAX_ROW_LENGTH` is read without the end of a sentence."""

    def __init__(self, name: str, read: Callable[[int], str | bytes]) -> None:
        self.name, self._read, self.pending_length = name, read, 0

    def read(self, size: int) -> str | bytes:
        size = max(size, self.pending_length)  # Expat rescans an unfinished token at each call.
        if self.pending_length > MAX_ROW_LENGTH:
            raise UserError(
                f"{self.name} has a sentence over the limit of {MAX_ROW_LENGTH:,} characters. "
                "Split it.",
                "file_too_large",
            )
        self.pending_length += size
        return self._read(min(size, 1 << 20))


def read(source: Source) -> Iterator[Row]:
    name = source.path.name
    # XML declares its own encoding, unless the user overrides it.
    with source.open("") if source.options.encoding else source.open_binary() as file:
        try:
            for number, sentence in enumerate(_iter_sentences(_LimitedFile(name, file.read)), 1):
                yield source.parse_row(f"sentence {number}", _parse_sentence, sentence)
        except DefusedXmlException as error:
            raise UserError(f"{name} defines XML entities. Remove its DOCTYPE.") from error
        except (ParseError, LookupError, ValueError) as error:
            raise UserError(
                f"{name} is not well-formed XML ({error}). Fix it, or name its encoding with "
                "{option}.",
                "invalid_xml",
                Option("encoding"),
            ) from error


def _iter_sentences(file: _LimitedFile) -> Iterator[Element]:
    parents: list[Element] = []
    element_count = 0
    for event, element in iterparse(file, ("start", "end")):
        if event == "start":
            parents.append(element)
            element_count += 1
            if len(parents) > MAX_NESTING or element_count > MAX_ELEMENTS:
                raise UserError(
                    f"{file.name} is over the limit of {MAX_NESTING} nested XML levels or "
                    f"{MAX_ELEMENTS:,} elements in a sentence. Check that it is a SemEval file.",
                    "file_too_large",
                )
            continue
        parents.pop()
        if element.tag == "sentence":
            yield element
            element_count = file.pending_length = 0
        if parents and all(parent.tag != "sentence" for parent in parents):
            parents[-1].clear()


def _parse_sentence(sentence: Element, source: Source) -> Record:
    if (text_element := sentence.find("text")) is None:
        raise UserError("The sentence has no <text> element. Add one.")
    text = "".join(text_element.itertext())
    aspects, untargeted = [], []
    for element in (*sentence.iter("aspectTerm"), *sentence.iter("Opinion")):
        attributes = dict(element.attrib)
        term = attributes.pop("term", None) or attributes.pop("target", "NULL")
        if term == "NULL" and element.tag == "Opinion":
            untargeted.append(attributes)
        else:
            aspects.append(Term.model_validate(attributes | {"text": term}).model_dump())
    record: Record = {**sentence.attrib, "text": text}
    if categories := [dict(x.attrib) for x in sentence.iter("aspectCategory")] + untargeted:
        record["categories"] = categories
    # The laptop files of 2015 and 2016 have categories only: nobody looked for their targets.
    lacks_targets = any("target" not in opinion.attrib for opinion in sentence.iter("Opinion"))
    if not aspects and (lacks_targets or sentence.get("OutOfScope", "").upper() == "TRUE"):
        source.warnings["sentences out of scope or without marked targets, left unlabelled"] += 1
        return record
    if untargeted and not lacks_targets:
        extent = {"start": len(text) - len(text.lstrip()), "end": len(text.rstrip())}
        record["implicit_aspects"] = [
            extent | {key: opinion.get(key) or None for key in ("polarity", "category")}
            for opinion in untargeted
        ]
    # The sentence evaluates something, so it must not teach a model that there is no aspect.
    record["complete"] = not (lacks_targets or (untargeted and not aspects))
    return record | source.resolve_overlaps(aspects)


def write(posts: Iterable[Post], path: Path, losses: Counter[str]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write('<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n<sentences>\n')
        for post in posts:
            sentence = _build_sentence(post)
            indent(sentence, "    ", level=1)
            # A parser would turn a bare carriage return into a line feed, and shift the offsets.
            xml = tostring(sentence, "unicode").replace("\r", "&#13;").replace('" />', '"/>')
            xml, replaced_count = INVALID_XML_CHARACTER.subn("\ufffd", xml)
            if replaced_count:
                losses["posts with control characters, which XML forbids, replaced"] += 1
            file.write(f"    {xml}\n")
        file.write("</sentences>\n")


def _build_sentence(post: Post) -> Element:
    sentence = Element("sentence", {} if post.id is None else {"id": post.id})
    SubElement(sentence, "text").text = post.text
    if post.aspects:
        terms = SubElement(sentence, "aspectTerms")
        for aspect in post.aspects:
            attributes = {"term": aspect.text, "polarity": aspect.polarity or "conflict"}
            attributes |= {"from": str(aspect.start), "to": str(aspect.end)}
            SubElement(terms, "aspectTerm", attributes)
    categories = (post.model_extra or {}).get("categories")
    if isinstance(categories, list) and all(isinstance(item, dict) for item in categories):
        parent = SubElement(sentence, "aspectCategories")
        for category in categories:
            keys = [key for key in ("category", "polarity") if key in category]
            SubElement(parent, "aspectCategory", {key: str(category[key]) for key in keys})
    return sentence
