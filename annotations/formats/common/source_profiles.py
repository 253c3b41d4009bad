"""The exports of particular sites, whose text or image no general rule finds."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from aspectlens.annotations.formats.common.column_sample import ROLE_NAMES, normalize_column_name
from aspectlens.annotations.formats.common.key_paths import Cells, get_value

FIELD = re.compile(r"\{([^{}]+)\}")


@dataclass(frozen=True)
class SourceProfile:
    """`templates` lists alternatives for each role; the first whose fields all have values wins.

    A field is a dotted path relative to the object that has the `markers`.
    """

    name: str
    markers: tuple[str, ...]  # Columns that together identify the site.
    templates: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    file_pattern: str = ""  # The files with posts, in the site's archive.
    placeholders: frozenset[str] = frozenset()  # Values that stand for removed text.
    is_latin1_escaped: bool = False  # Meta writes each UTF-8 byte as one \u00XX escape.


_RETWEET = "RT @{retweeted_status.user.screen_name}: "
_REMOVED = frozenset({"[removed]", "[deleted]"})
PROFILES = (
    SourceProfile(
        "X",
        ("id_str",),
        {
            "text": (
                _RETWEET + "{retweeted_status.extended_tweet.full_text}",
                _RETWEET + "{retweeted_status.full_text}",
                "{extended_tweet.full_text}",
                "{full_text}",
                "{text}",
            ),
            "id": ("{id_str}",),
            "picture": tuple(
                f"{{{parent}entities.media.0.media_url_https}}"
                for parent in ("extended_tweet.extended_", "extended_", "")
            ),
        },
        r"(^|/)data/tweets?(-part\d+)?\.js$",
    ),
    SourceProfile(
        "X", ("extended_tweet.full_text",), {"text": ("{extended_tweet.full_text}", "{text}")}
    ),
    SourceProfile("X", ("note_tweet.text",), {"text": ("{note_tweet.text}", "{text}")}),
    SourceProfile(
        "Reddit",
        ("selftext",),
        {"text": ("{text}", "{title}\n\n{selftext}", "{title}", "{selftext}", "{body}")},
        placeholders=_REMOVED,
    ),
    SourceProfile(
        "Reddit",
        ("subreddit", "body"),
        {"text": ("{text}", "{title}\n\n{body}", "{body}", "{title}")},
        placeholders=_REMOVED,
    ),
    SourceProfile(
        "YouTube",
        ("textOriginal",),
        {"text": ("{textOriginal}", "{textDisplay}")},
    ),
    SourceProfile(
        "Google Maps",
        ("reviewId", "placeId"),
        {"picture": ("{reviewImageUrls.0}",)},  # `imageUrl` shows the place, in every review.
    ),
    SourceProfile(
        "Google Takeout",
        ("five_star_rating_published",),
        {"text": ("{review_text_published}",)},
        r"(^|/)Maps[^/]*/Reviews\.json$",
    ),
    SourceProfile(
        "Instagram",
        ("media.0.uri", "media.0.creation_timestamp"),
        {
            "text": ("{title}", "{media.0.title}"),
            "picture": ("{media.0.uri}",),
            "creation_timestamp": ("{creation_timestamp}", "{media.0.creation_timestamp}"),
        },
        r"(^|/)(content|media)/posts_\d+\.json$",
        is_latin1_escaped=True,
    ),
    SourceProfile(
        "Instagram",
        ("string_map_data.Comment.value",),
        {"text": ("{string_map_data.Comment.value}",)},
        is_latin1_escaped=True,
    ),
    SourceProfile(
        "Facebook",
        ("timestamp", "data.0.post"),
        {"text": ("{data.0.post}",), "picture": ("{attachments.0.data.0.media.uri}",)},
        r"(^|/)posts/your_posts\w*\.json$",
        is_latin1_escaped=True,
    ),
    SourceProfile(
        "Facebook",
        ("timestamp", "data.0.comment.comment"),
        {"text": ("{data.0.comment.comment}",)},
        is_latin1_escaped=True,
    ),
)
# A file with one of these columns has offsets into its `text`, or is an export of this product.
LABEL_COLUMNS = frozenset({"aspects", "aspect", "split", "start"})


class ProfileMatch:
    """A profile applied to one file. It adds a computed column for each of its roles."""

    def __init__(self, profile: SourceProfile, prefix: str, header: Sequence[str]) -> None:
        self.profile, self._prefix = profile, prefix
        # A table spells a path in its own way, such as reviewImageUrls/0.
        self._columns = {normalize_column_name(name): name for name in header}

    @property
    def is_nested(self) -> bool:
        return bool(self._prefix)

    def get_column_name(self, role: str) -> str:
        return f"{role} ({self.profile.name})" if role in ROLE_NAMES else role

    def add_columns(self, cells: Cells, roles: Iterable[str]) -> Cells:
        """`cells` with the computed columns, and without the cells that they repeat."""
        computed = {role: self.compute_value(role, cells) for role in roles}
        text, post_id = computed.get("text"), computed.get("id")
        return {
            name: value
            for name, value in cells.items()
            if not (isinstance(value, str) and self._decode(value) == text)
            and not (name == "id" and str(value) == post_id)
        } | {self.get_column_name(role): value for role, value in computed.items()}

    def compute_value(self, role: str, cells: Cells) -> str:
        for template in self.profile.templates[role]:
            parts = FIELD.split(template)
            parts[1::2] = values = [self._get_field(path, cells) for path in parts[1::2]]
            if all(values):
                return "".join(parts)
        return ""

    def _get_field(self, path: str, cells: Cells) -> str:
        path = self._prefix + path
        value = get_value(cells, self._columns.get(normalize_column_name(path), path))
        text = self._decode(str(value)) if isinstance(value, str | int) else ""
        return "" if text.strip() in ("", *self.profile.placeholders) else text

    def _decode(self, text: str) -> str:
        if self.profile.is_latin1_escaped:
            with suppress(UnicodeError):  # The text is already decoded.
                return text.encode("latin-1").decode("utf-8")
        return text


def match_profile(header: Sequence[str], rows: Sequence[Cells]) -> ProfileMatch | None:
    """The profile whose markers are at the shallowest level of `header`, if it finds a text."""
    keys = set(map(normalize_column_name, header))
    if keys & LABEL_COLUMNS:
        return None
    # The markers may lie inside a wrapper, but not in an object that is attached to a text.
    prefixes = {""} if "text" in header else {"", *map(_get_parent, header)}
    for prefix in sorted(prefixes, key=lambda prefix: (prefix.count("."), prefix)):
        for profile in PROFILES:
            if all(normalize_column_name(prefix + marker) in keys for marker in profile.markers):
                match = ProfileMatch(profile, prefix, header)
                if "text" not in profile.templates or any(
                    match.compute_value("text", cells) for cells in rows
                ):
                    return match
    return None


def _get_parent(path: str) -> str:
    parent = path[: path.rfind(".") + 1]
    return "" if ".0." in parent else parent


def is_archive_post_file(relative_path: str) -> bool:
    patterns = filter(None, (profile.file_pattern for profile in PROFILES))
    return any(re.search(pattern, relative_path) for pattern in patterns)
