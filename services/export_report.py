"""What an export contains, as lines for the user and as a data card."""

import re
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal

import yaml

from aspectlens.annotations.formats import format_warnings
from aspectlens.annotations.formats.registry import Format
from aspectlens.annotations.project import Project
from aspectlens.annotations.schema import SPLITS, Post, Split

Content = Literal["labels", "responses", "posts"]
CONTENTS: dict[Content, str] = {
    "labels": "Final labels",
    "responses": "Every response, with its annotator and history",
    "posts": "Every post, labelled or not",
}
CARD_NAME = "README.md"
CARD_SIGNATURE = "Posts with aspect-level sentiment, exported from AspectLens"
HUB_SPLIT_NAMES = {"train": "train", "dev": "validation", "test": "test"}


@dataclass
class SpanCounts:
    polarities: Counter[str] = field(default_factory=Counter)  # Of aspects.
    opinion_count: int = 0
    implicit_count: int = 0

    def add(self, post: Post, with_opinions: bool = True, with_implicit: bool = True) -> None:
        for aspect in post.aspects or ():
            self.polarities[aspect.polarity or "no polarity"] += 1
            self.opinion_count += with_opinions * len(aspect.opinions or ())
        self.implicit_count += with_implicit * len(post.implicit_aspects or ())

    def __str__(self) -> str:
        by_polarity = ", ".join(f"{n:,} {name}" for name, n in sorted(self.polarities.items()))
        parts = [
            f"{self.polarities.total():,} aspects" + (f" ({by_polarity})" if by_polarity else "")
        ]
        counts = {"opinions": self.opinion_count, "implicit aspects": self.implicit_count}
        return ", ".join(parts + [f"{count:,} {name}" for name, count in counts.items() if count])


@dataclass
class ExportReport:
    """Every count but `omitted` and `losses` is of what was written."""

    format: Format
    files: list[str] = field(default_factory=list)
    split_files: dict[Split, str] = field(default_factory=dict)  # If `datasets` can load them.
    splits: Counter[str] = field(default_factory=Counter)
    spans: SpanCounts = field(default_factory=SpanCounts)
    image_count: int = 0
    partial_count: int = 0
    change_count: int = 0
    omitted: Counter[str] = field(default_factory=Counter)  # Posts without a label, by state.
    losses: Counter[str] = field(default_factory=Counter)

    def format_lines(self) -> list[str]:
        splits = ", ".join(f"{self.splits[split]:,} {split}" for split in SPLITS)
        lines = [
            f"{self.splits.total():,} posts ({splits}), {self.image_count:,} with a picture.",
            f"{self.spans}.",
        ]
        if self.partial_count:
            lines.append(
                "Train posts with a partial label, from fewer annotators than the project asks "
                f"for: {self.partial_count:,}."
            )
        if self.omitted:
            states = ", ".join(f"{count:,} {state}" for state, count in self.omitted.items())
            lines.append(f"Left out, with no final label: {states}.")
        if self.change_count:
            lines.append(
                f"Posts that differ from their import (see the changes): {self.change_count:,}."
            )
        return lines + format_warnings(self.losses)


def build_data_card(project: Project, content: Content, report: ExportReport) -> str:
    """Markdown with the Hugging Face Hub's YAML header. The user's text in it stays text."""
    metadata: dict[str, object] = {
        "pretty_name": project.name,
        "task_categories": ["token-classification"],
        "tags": ["aspect-based-sentiment-analysis"],
    }
    if report.split_files:
        data_files = [
            {"split": HUB_SPLIT_NAMES[split], "path": name}
            for split, name in report.split_files.items()
        ]
        metadata["configs"] = [{"config_name": "default", "data_files": data_files}]
    facts = [
        f"Content: {CONTENTS[content].lower()}.",
        f"Format: {report.format.title}, in {', '.join(report.files)}.",
        *report.format_lines(),
    ]
    sections = [
        f"---\n{yaml.safe_dump(metadata, allow_unicode=True, sort_keys=False)}---",
        f"# {_escape_markdown(project.name)}",
        f"{CARD_SIGNATURE} on {datetime.now(UTC):%Y-%m-%d}.",
        "\n".join(f"- {fact}" for fact in facts),
        "A final label is a reviewer's decision, else the answer on which all annotators so far "
        "agree, else the imported label. A train post that awaits more annotators has a partial "
        "label, which formats with columns mark as `partial`; dev and test posts need them all. "
        "A model's suggestion is never exported as a label, but annotators may have seen one. "
        "Pictures carry no location or other metadata. Texts and pictures belong to the people "
        "who made them: check their terms before you share this.",
        report.format.import_note or "Character offsets count Unicode code points, end exclusive.",
    ]
    if guidelines := project.guidelines.strip():
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", guidelines))])
        sections += ["## Guidelines", f"{fence}text\n{guidelines}\n{fence}"]
    return "\n\n".join(sections) + "\n"


def _escape_markdown(text: str) -> str:
    return re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", " ".join(text.split()))
