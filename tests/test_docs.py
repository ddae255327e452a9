import re
import tomllib
from functools import cache

import pytest
from markdown_it import MarkdownIt

from devspace.supervisor.config.loading import config_of
from tests.support.sandbox import ROOT

DOCS = ROOT / "docs"
PAGES = sorted([*ROOT.glob("*.md"), *DOCS.rglob("*.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def links(page):
    """The file and the anchor of each link or image that stays in the repository."""
    for block in tokens(page):
        for token in block.children or []:
            address = token.attrs.get("href") or token.attrs.get("src")
            if address and "://" not in address:
                path, _, anchor = address.partition("#")
                yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    """As GitHub makes them."""
    blocks = tokens(page)
    headings = (blocks[index + 1].content for index, block in enumerate(blocks) if block.type == "heading_open")
    plain = (re.sub(r"\]\(.*?\)", "", heading) for heading in headings)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in plain}


@each_page
def test_every_link_leads_somewhere(page):
    broken = [
        f"{path}#{anchor}"
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert not broken


def test_the_index_lists_every_page():
    index = DOCS / "README.md"
    assert set(DOCS.glob("*.md")) - {path for path, _ in links(index)} <= {index}


def test_the_examples_of_configuration_are_accepted():
    examples = [(page, block.content) for page in PAGES for block in tokens(page) if block.info == "toml"]
    assert examples
    for page, example in examples:
        config_of({page: tomllib.loads(example)})
