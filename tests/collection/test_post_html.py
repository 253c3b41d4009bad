"""The static HTML of a post."""

import base64
import io
import random
import re
from xml.etree import ElementTree

from PIL import Image

from aspectlens.annotations.schema import Aspect, Attention, ImplicitAspect, Opinion, Post
from aspectlens.services.post_html import render_marked_text, render_post_html
from tests.collection.helpers import make_post


def test_overlapping_spans_give_well_formed_html_with_the_exact_text():
    text, generator = '<b>bad</b> & "crème" 😀 {0} {{x}} </div>', random.Random(0)

    def draw_span():
        start, end = sorted(generator.sample(range(len(text) + 1), 2))
        return {"start": start, "end": end}

    for _ in range(200):
        aspect = Aspect(**draw_span(), opinions=[Opinion(**draw_span()), Opinion(**draw_span())])
        post = Post(text=text, aspects=[aspect], implicit_aspects=[ImplicitAspect(**draw_span())])
        start, end = draw_span().values()
        root = ElementTree.fromstring(render_marked_text(post, start, end))
        assert {element.tag for element in root.iter()} <= {"div", "mark", "u", "b"}
        assert "".join(root.itertext()).replace("?", "").strip("…") == text[start:end]


def test_the_overlay_is_brightest_where_the_attention_is(tmp_path):
    Image.new("RGB", (100, 100), "grey").save(tmp_path / "a.png")
    post = make_post("Nice dog", ("dog", "positive"), picture=str(tmp_path / "a.png"))
    post.aspects[0].attention = Attention(grid=[[0, 1], [0, 0]], in_picture=0.9)
    encoded = re.search(r'base64,([^"]+)', render_post_html(post))[1]
    image = Image.open(io.BytesIO(base64.b64decode(encoded))).convert("L")
    assert image.getpixel((90, 10)) > 128 > image.getpixel((10, 90))


def test_a_missing_image_and_a_warning_do_not_stop_the_rendering():
    post = make_post("Nice dog", ("dog", "positive"), picture="/missing.png", warning="<careful>")
    html = render_post_html(post)
    assert "&lt;careful&gt;" in html
    assert "<img" not in html
