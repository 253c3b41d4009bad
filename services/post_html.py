"""A post as static, self-contained HTML, for reports and notebooks."""

import base64
import io
from itertools import pairwise

import numpy as np
from markupsafe import Markup, escape
from PIL import Image, ImageDraw

from aspectlens.annotations.images import ImageError, load_image
from aspectlens.annotations.schema import Aspect, Post, Span

# Mid-tones, which are legible on light and on dark backgrounds.
COLOURS = {"negative": "#dc4a62", "neutral": "#8493ab", "positive": "#14997a"}
SIGNS = {"negative": "−", "neutral": "=", "positive": "+"}
THUMBNAIL_MAX_SIDE = 280
MAX_THUMBNAILS = 4
# RGBA from the least attended region to the most attended one.
_OVERLAY_RAMP = np.array(
    [
        [12, 14, 40, 150],
        [76, 29, 149, 105],
        [225, 50, 110, 100],
        [251, 146, 30, 92],
        [255, 226, 80, 88],
    ]
)
_POST = Markup(
    '<div style="margin:8px 0;line-height:1.8">{}{}<small style="opacity:.75">{}</small>'
    '<div style="display:flex;flex-wrap:wrap;gap:8px">{}</div></div>'
)
_NOTICE = Markup('<p style="margin:4px 0;color:#c2740a">{}</p>')
_TEXT = Markup('<div dir="auto" style="white-space:pre-wrap;overflow-wrap:anywhere">{}{}{}</div>')
_UNDERLINE = Markup('<u style="text-decoration:underline 2px {};text-underline-offset:3px">{}</u>')
_MARK_START = Markup(
    '<mark title="{}" style="padding:1px 4px;border-radius:5px;background:{}30;color:inherit">'
)
_MARK_END = Markup('<b style="margin-inline-start:3px;font-size:.8em;color:{}">{}</b></mark>')
_THUMBNAIL = Markup(
    '<figure style="margin:6px 0 0"><img alt="The post’s image" '
    'style="max-width:100%;border-radius:6px" src="data:image/jpeg;base64,{}">'
    '<figcaption style="font-size:12px;opacity:.75">{}</figcaption></figure>'
)


def render_post_html(post: Post) -> str:
    """The marked text, any error or warning, the categories, and the image with its overlays."""
    notices = Markup().join(_NOTICE.format(text) for text in (post.error, post.warning) if text)
    categories = "; ".join(
        f"{span.text} → {span.category}"
        for spans in (post.aspects, post.implicit_aspects)
        for span in spans or ()
        if span.category
    )
    pictured = [aspect for aspect in post.aspects or () if is_pictured(aspect)][:MAX_THUMBNAILS]
    figures = Markup().join(render_thumbnail(post, aspect) for aspect in pictured)
    figures = figures or render_thumbnail(post, None)
    return str(_POST.format(notices, render_marked_text(post), categories, figures))


def render_marked_text(post: Post, start: int = 0, end: int | None = None) -> Markup:
    """`post.text[start:end]`: aspects shaded, opinions and implicit aspects underlined."""
    end = len(post.text) if end is None else end
    offsets = {offset for span in post.iter_spans() for offset in (span.start, span.end)}
    boundaries = sorted({start, end} | {offset for offset in offsets if start < offset < end})
    indexes = {offset: index for index, offset in enumerate(boundaries)}
    segments = [escape(post.text[left:right]) for left, right in pairwise(boundaries)]

    def get_segment_indexes(span: Span) -> range:
        if span.end <= start or span.start >= end:
            return range(0)
        return range(indexes[max(span.start, start)], indexes[min(span.end, end)])

    underline_colours = {
        index: _get_colour(span)
        for span in post.iter_spans()
        if not isinstance(span, Aspect)
        for index in get_segment_indexes(span)
    }
    for index, colour in underline_colours.items():
        segments[index] = _UNDERLINE.format(colour, segments[index])
    for aspect in post.aspects or ():
        if covered := get_segment_indexes(aspect):
            colour, polarity = _get_colour(aspect), aspect.polarity or "no polarity"
            segments[covered[0]] = _MARK_START.format(polarity, colour) + segments[covered[0]]
            segments[covered[-1]] += _MARK_END.format(colour, SIGNS.get(polarity, "?"))
    return _TEXT.format("…" * (start > 0), Markup().join(segments), "…" * (end < len(post.text)))


def is_pictured(aspect: Aspect) -> bool:
    """Whether `aspect` has a box, or an attention map that locates it in the image."""
    if aspect.box or not aspect.attention:
        return bool(aspect.box)
    return aspect.attention.in_picture >= 0.5 if aspect.pictured is None else aspect.pictured


def render_thumbnail(post: Post, aspect: Aspect | None) -> Markup:
    """The post's image with the overlay of `aspect`. Empty if there is no readable image."""
    if not post.picture:
        return Markup()
    try:
        image = load_image(post.picture, THUMBNAIL_MAX_SIDE).convert("RGBA")
    except ImageError:
        return Markup()
    caption = ""
    if aspect and is_pictured(aspect):
        _draw_overlay(image, aspect)
        caption = f"{'' if aspect.box else 'Where the model looked for '}“{aspect.text}”"
    encoded = io.BytesIO()
    image.convert("RGB").save(encoded, "JPEG", quality=82)
    return _THUMBNAIL.format(base64.b64encode(encoded.getvalue()).decode(), caption)


def _get_colour(span: Span) -> str:
    return COLOURS[span.polarity or "neutral"]


def _draw_overlay(image: Image.Image, aspect: Aspect) -> None:
    for box in aspect.all_boxes:
        corners = (np.array(box) * np.tile(image.size, 2)).tolist()
        ImageDraw.Draw(image).rectangle(corners, outline=_get_colour(aspect), width=3)
    if aspect.box or not aspect.attention:
        return
    grid = Image.fromarray(np.array(aspect.attention.grid, np.float32))
    weights = np.asarray(grid.resize(image.size, Image.Resampling.BICUBIC)).clip(0)
    # Attention is peaked; the exponent keeps the rest of the object visible beside the peak.
    levels = (weights / (weights.max() or 1)) ** 0.7
    stops = np.linspace(0, 1, len(_OVERLAY_RAMP))
    channels = [np.interp(levels, stops, channel) for channel in _OVERLAY_RAMP.T]
    image.alpha_composite(Image.fromarray(np.stack(channels, -1).astype(np.uint8)))
