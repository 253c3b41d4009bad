"""Which files of a directory contain its posts, and which split a file's name stands for."""

import re
from pathlib import Path

from aspectlens.annotations.errors import UserError
from aspectlens.annotations.formats.common.image_paths import is_image_name, iter_visible_files
from aspectlens.annotations.formats.common.options import AmbiguousInputError
from aspectlens.annotations.formats.common.source_profiles import is_archive_post_file
from aspectlens.annotations.formats.registry import Format
from aspectlens.annotations.schema import SPLITS, Split

SPLIT_NAMES: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "val", "valid", "validation", "development"), "dev"),
    **dict.fromkeys(("test", "testing", "devtest"), "test"),
}
SPLIT_WORD = re.compile(rf"(?<![a-z])(?:{'|'.join(SPLIT_NAMES)})(?![a-z])")
DATA_SUFFIXES = {".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".xlsx", ".xlsm", ".parquet", ".xml"}
DATA_SUFFIXES |= {".txt", ".raw", ".seg", ".conll", ".apc", ".atepc", ".spacy"}
METADATA_FILE = re.compile(r"(readme|licen[cs]e|label_config|(.*\.)?changes)(\.|$)", re.IGNORECASE)


class AmbiguousFileError(AmbiguousInputError):
    def __init__(self, directory: Path, files: list[Path]) -> None:
        self.names = [path.relative_to(directory).as_posix() for path in files]
        super().__init__(
            f"{directory.name} has {len(files):,} files that may contain the posts "
            f"({', '.join(self.names[:8])}). Give one of them, or one directory of train, dev and "
            "test files.",
            "ambiguous_file",
        )


def get_suffix(path: Path) -> str:
    """The lower-case suffix that names the format: .json for a.json.gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def get_split(path: Path) -> Split | None:
    splits = {SPLIT_NAMES[word] for word in SPLIT_WORD.findall(path.name.lower())}
    return splits.pop() if len(splits) == 1 else None


def has_sibling_split(path: Path) -> bool:
    """Whether test.csv has a train.csv beside it, say. Alone, it may be just a trial file."""
    if get_split(path) is None:
        return False
    return any(
        _mask_split(other) == _mask_split(path) and get_split(other) not in (None, get_split(path))
        for other in path.parent.glob(f"*{path.suffix}")
    )


def _mask_split(path: Path) -> str:
    return SPLIT_WORD.sub("*", path.name.lower())


def find_data_files(directory: Path, file_format: Format | None) -> list[Path]:
    """One table, or the files of one data set. Empty for images with same-named text files."""
    image_stems = set()
    files, archive_files = [], []
    for path in iter_visible_files(directory):
        if is_image_name(path.name):
            image_stems.add(path.stem)
        elif is_archive_post_file(path.as_posix()):
            archive_files.append(path)
        elif get_suffix(path) in DATA_SUFFIXES and not METADATA_FILE.match(path.name):
            files.append(path)
    if archive_files:
        return archive_files
    text_files = [path for path in files if path.suffix.lower() == ".txt"]
    if any(path.stem in image_stems and not get_split(path) for path in text_files):
        files = [path for path in files if path.suffix.lower() != ".txt"]
        if not files:
            return []
    if not files:
        raise UserError(
            f"{directory.name} holds no posts. Add a table or a JSON Lines file, or give each "
            "picture a .txt file of the same name.",
            "no_posts",
        )
    if file_format:
        files = [path for path in files if get_suffix(path) == file_format.suffix] or files
        files = [path for path in files if file_format.name.startswith(path.parent.name)] or files
    if all(map(get_split, files)):
        # TomBERT's directories have each split twice, as .tsv and as .txt.
        duplicates = {path.with_suffix(".txt") for path in files if path.suffix == ".tsv"}
        files = [path for path in files if path not in duplicates]
    groups = {(path.parent, get_suffix(path)) for path in files}
    if len(files) > 1 and not (len(groups) == 1 and all(map(get_split, files))):
        raise AmbiguousFileError(directory, files)
    return sorted(files, key=lambda path: SPLITS.index(get_split(path) or "train"))
