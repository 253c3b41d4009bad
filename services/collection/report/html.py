"""The report as one HTML file that loads nothing from elsewhere."""

from collections.abc import Callable
from datetime import date
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from aspectlens.annotations.schema import Post
from aspectlens.services.collection.analysis import add_attention
from aspectlens.services.collection.figures import SIGNIFICANCE_MARKS
from aspectlens.services.collection.quotes import Quote, find_excerpt
from aspectlens.services.collection.report.document import LIMITS, Document
from aspectlens.services.collection.trend import format_date
from aspectlens.services.post_html import is_pictured, render_marked_text, render_thumbnail


def write_html(document: Document, path: Path, predict_given: Callable[[Post], Post]) -> None:
    def render_quote(quote: Quote) -> Markup:
        post, start = document.quoted_posts[quote.post_id], quote.finding_start
        add_attention(post, predict_given)
        pictured = filter(is_pictured, post.aspects or ())
        nearest = min(pictured, key=lambda aspect: abs(aspect.start - start), default=None)
        text = render_marked_text(post, *find_excerpt(post.text, start))
        return text + render_thumbnail(post, nearest)

    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    plotly_script = files("plotly") / "package_data" / "plotly.min.js"
    html = environment.get_template("template.html").render(
        document=document,
        summary=document.summary,
        limits=LIMITS,
        marks=SIGNIFICANCE_MARKS,
        today=format_date(date.today()),
        render_quote=render_quote,
        plotly_script=Markup(plotly_script.read_text(encoding="utf-8")),
    )
    path.write_text(html, encoding="utf-8")
