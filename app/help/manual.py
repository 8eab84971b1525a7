"""The manual's Markdown pages: their sections, their links, and a search through them.

An address is a page's path under docs/, and perhaps an anchor: 'reference/nodes.md#dense'.
"""

import posixpath
import re
from collections import Counter
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote

from markdown_it import MarkdownIt
from markdown_it.token import Token

from gradloom import resources
from gradloom.app.system.help_addresses import GUIDE, REFERENCE

FOLDER = Path(resources.__file__).resolve().parents[1] / "docs"
"""It lies beside resources/, both in a checkout and in an installed package."""
MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table")

_EXCERPT_BEFORE, _EXCERPT_LENGTH = 20, 80


@dataclass(frozen=True)
class Section:
    """A heading, and the plain text up to the next one."""

    page: str
    anchor: str
    level: int
    title: str
    text: str
    terms: frozenset[str]
    """Its words in bold, in lower case. The guide marks a term so where it explains it."""

    @property
    def address(self) -> str:
        return f"{self.page}#{self.anchor}"

    def excerpt(self, word: str) -> str:
        """The text around a word's first use, or else its start."""
        found = max(0, self.text.lower().find(word))
        start = self.text.rfind(" ", 0, max(0, found - _EXCERPT_BEFORE)) + 1
        end = start + _EXCERPT_LENGTH
        return "…" * (start > 0) + self.text[start:end] + "…" * (end < len(self.text))


def exists(page: str) -> bool:
    return page.endswith(".md") and (FOLDER / page).is_file()


def tokens_of(page: str) -> list[Token]:
    return MARKDOWN.parse((FOLDER / page).read_text("utf-8"))


def resolve(page: str, link: str) -> str:
    """The address to which a relative link on a page leads."""
    path, mark, anchor = unquote(link).partition("#")
    target = posixpath.normpath(posixpath.join(posixpath.dirname(page), path)) if path else page
    return target + mark + anchor


@cache
def sections_of(page: str) -> list[Section]:
    """In the page's order, with the anchors that GitHub gives them."""
    tokens, sections, uses = tokens_of(page), [], Counter[str]()
    starts = [index for index, token in enumerate(tokens) if token.type == "heading_open"]
    for start, end in pairwise([*starts, len(tokens)]):
        title = _plain(tokens[start + 1])
        slug = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
        anchor = f"{slug}-{uses[slug]}" if uses[slug] else slug
        uses[slug] += 1
        text = " ".join(" ".join(map(_plain, tokens[start + 2 : end])).split())
        terms = frozenset(
            following.content.lower()
            for token in tokens[start + 2 : end]
            for child, following in pairwise(token.children or ())
            if child.type == "strong_open"
        )
        sections.append(Section(page, anchor, int(tokens[start].tag[1]), title, text, terms))
    return sections


def title_of(page: str) -> str:
    return sections_of(page)[0].title


@cache
def reference_pages() -> list[str]:
    """The pages of the reference, in the order in which its index links to them."""
    listed = [
        resolve(REFERENCE, str(child.attrs["href"])).partition("#")[0]
        for token in tokens_of(REFERENCE)
        for child in token.children or ()
        if child.type == "link_open"
    ]
    folder = (FOLDER / REFERENCE).parent
    held = sorted(path.relative_to(FOLDER).as_posix() for path in folder.glob("*.md"))
    return [page for page in dict.fromkeys(listed + held) if page in held and page != REFERENCE]


def search(query: str) -> list[Section]:
    """The sections that have every word, the likeliest first.

    The guide's explanation of a term comes first, and then a heading that matches.
    """
    words = query.lower().split()
    phrase = " ".join(words)

    def rank(section: Section) -> tuple[int, ...]:
        title, text = section.title.lower(), section.text.lower()
        return (
            section.page == GUIDE and bool({phrase, f"{phrase}s"} & section.terms),
            title == phrase,
            all(word in title for word in words),
            phrase in text,
            section.page == GUIDE,
            sum(map(text.count, words)),
        )

    found = [
        section
        for page in (GUIDE, *reference_pages())
        for section in sections_of(page)
        if words and all(word in f"{section.title} {section.text}".lower() for word in words)
    ]
    return sorted(found, key=rank, reverse=True)


def _plain(token: Token) -> str:
    if token.type == "image":
        return ""
    if token.children is not None:
        return "".join(map(_plain, token.children))
    return " " if token.type == "softbreak" else token.content
