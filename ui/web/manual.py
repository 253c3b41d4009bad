"""The docs, rendered from their Markdown, so that the header's link works offline."""

import html
import posixpath
from functools import cache
from pathlib import Path
from string import Template
from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, RedirectResponse, Response

from aspectlens.ui.theme import ASSETS_DIRECTORY
from aspectlens.ui.web.responses import build_error_response

# The repository in a checkout, and the package's directory in an installation.
_ROOT = ASSETS_DIRECTORY.parents[1]
_SERVED_PATTERNS = ("docs/**/*.md", "docs/**/*.png", "docs/**/*.jpg", "models/checkpoints/*/*.md")
_FIRST_PAGE = "docs/collections.md"


def get_manual_page(request: Request) -> Response:
    name = request.path_params["name"]
    if not name:
        return RedirectResponse(_FIRST_PAGE)
    if name not in _list_files():
        return build_error_response(request, "There is no such page in the docs.", 404)
    return HTMLResponse(_render_page(name)) if name.endswith(".md") else FileResponse(_ROOT / name)


@cache
def _list_files() -> list[str]:
    paths = (path for pattern in _SERVED_PATTERNS for path in _ROOT.glob(pattern))
    return sorted(path.relative_to(_ROOT).as_posix() for path in paths)


def _read_title(name: str) -> str:
    lines = (_ROOT / name).read_text("utf-8").splitlines()
    return html.escape(next((line[2:] for line in lines if line.startswith("# ")), name))


@cache
def _render_page(name: str) -> str:
    manual_url = "../" * name.count("/")
    links = (
        f'<a href="{manual_url}{page}" aria-current="{str(page == name).lower()}">'
        f"{_read_title(page)}</a>"
        for page in _list_files()
        if page.startswith("docs/")
        and page.endswith(".md")
        and (page.count("/") == 1 or Path(page).name == "README.md")
    )
    template = Template((ASSETS_DIRECTORY / "shared" / "manual.html").read_text("utf-8"))
    return template.substitute(
        title=_read_title(name),
        app_url=f"{manual_url}../",
        navigation="".join(links),
        content=_render_markdown(name),
    )


def _render_markdown(name: str) -> str:
    from markdown_it import MarkdownIt

    parser = MarkdownIt("js-default")
    tokens = parser.parse((_ROOT / name).read_text("utf-8"))
    for index, token in enumerate(tokens):
        if token.type == "heading_open":  # The same anchors as on GitHub.
            heading = tokens[index + 1].content.lower().replace(" ", "-")
            token.attrs["id"] = "".join(char for char in heading if char.isalnum() or char in "-_")
        for link in token.children or ():
            if link.type == "link_open" and not _is_reachable(name, str(link.attrs["href"])):
                link.attrs = {}  # Source files are not served, so such a link stays as text.
    return parser.renderer.render(tokens, parser.options, {})


def _is_reachable(page: str, href: str) -> bool:
    url = urlsplit(href)
    target = posixpath.normpath(posixpath.join(posixpath.dirname(page), url.path))
    return bool(url.scheme) or not url.path or target in _list_files()
