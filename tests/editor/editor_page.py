"""Page objects for the editor, and queries for what it stored."""

import json
from uuid import uuid4

from playwright.sync_api import expect

from aspectlens.annotations.db.ingest import import_posts
from aspectlens.annotations.db.projects import ensure_project, update_project
from aspectlens.annotations.db.queries import iter_labelled_posts
from aspectlens.annotations.schema import Post
from aspectlens.annotations.workflow.accounts import find_user
from aspectlens.annotations.workflow.queue import open_task
from aspectlens.annotations.workflow.responses import (
    ResponseCreate,
    get_post_history,
    save_response,
)
from aspectlens.annotations.workflow.review import find_posts
from tests.helpers import open_tab, sign_in, wait_until

PASSWORD = "correct horse"
PHONE = {"viewport": {"width": 390, "height": 900}, "has_touch": True, "is_mobile": True}
USER_ROLES = {"admin": "admin", "reviewer": "reviewer", "first": "annotator", "second": "annotator"}

# The viewport coordinates of the left and right edges of a range of code points.
_GET_EDGES_JS = """(box, [start, end]) => {
    const locate = (offset) => {
        let units = Array.from(box.textContent).slice(0, offset).join("").length;
        const walker = document.createTreeWalker(box, NodeFilter.SHOW_TEXT);
        while (walker.nextNode() && units > walker.currentNode.length) {
            units -= walker.currentNode.length;
        }
        return [walker.currentNode, units];
    };
    const range = new Range();
    range.setStart(...locate(start));
    range.setEnd(...locate(end));
    const rects = [...range.getClientRects()].filter((rect) => rect.width > 1);
    const y = rects[0].y + rects[0].height / 2;
    const [left, right] = [rects.map((rect) => rect.left), rects.map((rect) => rect.right)];
    return [[Math.min(...left) + 1, y], [Math.max(...right) - 1, y]];
}"""


def build_span(text, words, polarity, **fields):
    start = text.index(words)
    return {"start": start, "end": start + len(words), "polarity": polarity} | fields


def build_suggested_post(text, *aspects, **fields):
    """A post with a suggestion of (words, polarity, confidence) aspects."""
    spans = [
        build_span(text, words, polarity, confidence=confidence)
        for words, polarity, confidence in aspects
    ]
    return Post(**{"text": text, "aspects": spans, "model": "imported", "split": "train"} | fields)


class ProjectFixture:
    """One project in a server's store."""

    def __init__(self, server, project):
        self.server, self.project = server, project

    def add_posts(self, *posts, aspects_as=None, **settings):
        store = self.server.store
        if settings:  # Set first, since a change of labelled fields expires the suggestions.
            with store.write_transaction() as db:
                ensure_project(db, self.project)
            update_project(store, self.project, **settings)
        import_posts(store, self.project, posts, aspects_as=aspects_as)
        update_project(store, self.project, order=settings.get("order", "imported"))
        return self

    def get_post_ids(self):
        return [post.post_id for post in find_posts(self.server.store, self.project)]

    def get_histories(self):
        return [get_post_history(self.server.store, post_id) for post_id in self.get_post_ids()]

    def save_as(self, user, index, *aspects, **fields):
        """Store a response of `user` to the post at `index`, without a browser."""
        store, post_id = self.server.store, self.get_post_ids()[index]
        author = find_user(store, user)
        version = open_task(store, post_id, author).version
        fields |= {"key": uuid4().hex, "aspects": aspects, "seconds": 4, "base_version": version}
        save_response(store, author, ResponseCreate(post_id=post_id, **fields))


class EditorPage(ProjectFixture):
    """That project in a browser."""

    def __init__(self, page, server, project, root="#annotate-editor"):
        super().__init__(server, project)
        self.page = page
        self.root = page.locator(root)
        self.text = self.root.locator(".ed-text")
        self.marks = self.text.locator("mark.al-aspect")
        self.selected = self.text.locator(".ed-selected")
        self.tags = self.root.locator(".ed-post .ed-about")
        self.saves = self.root.locator(".ed-saves")

    def open(self, user=None, tab="annotate"):
        if user:
            sign_in(self.page, self.server, user, PASSWORD)
        self.page.add_init_script(
            f"localStorage.setItem('aspectlens.project', {json.dumps(self.project)})"
        )
        open_tab(self.page, self.server, tab)
        self.root.locator("[data-post]").first.wait_for()
        return self

    def switch_tab(self, name):
        self.page.get_by_role("tab", name=name, exact=True).click()

    def expect_text(self, text):
        expect(self.text).to_be_visible()
        expect(self.text).to_have_js_property("textContent", text)

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def get_button(self, name):
        return self.root.get_by_role("button", name=name, exact=True)

    def get_edges(self, start, end):
        return self.text.evaluate(_GET_EDGES_JS, [start, end])

    def get_center(self, start, end):
        (left, y), (right, _) = self.get_edges(start, end)
        return (left + right) / 2, y

    def drag(self, source, target):
        self.page.mouse.move(*source)
        self.page.mouse.down()
        self.page.mouse.move(*target, steps=3)
        self.page.mouse.up()

    def swipe(self, source, target):
        """Drag by touch. The page must be in a context that has `PHONE` options."""
        session = self.page.context.new_cdp_session(self.page)
        midpoint = [(a + b) / 2 for a, b in zip(source, target, strict=True)]
        for kind, (x, y) in (("Start", source), ("Move", midpoint), ("Move", target)):
            touch = {"type": f"touch{kind}", "touchPoints": [{"x": x, "y": y}]}
            session.send("Input.dispatchTouchEvent", touch)
        session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    def mark_span(self, start, end, key):
        self.drag(*self.get_edges(start, end))
        self.press(key)

    def wait_for_image(self):
        """The frame has no size until its image has loaded."""
        expect(self.root.locator(".ed-frame img")).not_to_have_js_property("naturalWidth", 0)

    def wait_until_saved(self):
        expect(self.saves).to_have_attribute("data-pending", "0")

    def get_stored_posts(self):
        self.wait_until_saved()
        return list(iter_labelled_posts(self.server.store, self.project))

    def get_stored_labels(self):
        return [
            [(aspect.start, aspect.end, aspect.polarity) for aspect in post.aspects]
            for post in self.get_stored_posts()
        ]


def get_point(locator, x_ratio, y_ratio):
    box = wait_until(locator.bounding_box)  # None while the editor renders it.
    return box["x"] + x_ratio * box["width"], box["y"] + y_ratio * box["height"]
