"""The view of one page of the manual, in the theme's colours."""

from itertools import pairwise
from string import Template

import msgspec
from markdown_it.token import Token
from PySide6.QtCore import QPoint, Qt, QTimer, QUrl, Signal
from PySide6.QtGui import (
    QColor,
    QDesktopServices,
    QFontDatabase,
    QImage,
    QResizeEvent,
    QTextCursor,
    QTextDocument,
)
from PySide6.QtWidgets import QTextBrowser, QTextEdit

from gradloom.app.help import manual
from gradloom.app.widgets.basics import named
from gradloom.app.widgets.theme import theme, theme_events

_MARGIN = 24
_WIDEST_TEXT = 900
_TEXT_SCALE = 1.1
_RESIZE_PAUSE_MS = 100
_MATCH_OPACITY = 80
_STYLE = Template("""
    p, li { line-height: 125%; }
    p { margin: 9px 0; }
    li { margin: 3px 0; }
    h2 { margin: 30px 0 6px 0; }
    h3 { margin: 20px 0 4px 0; }
    a { color: $accent; text-decoration: none; }
    code, pre { font-family: "$fixed_font"; }
    code { background-color: $hover; }
    pre { background-color: $hover; white-space: pre-wrap; }
    table { border-collapse: collapse; margin: 8px 0; }
    th, td { border: 1px solid $border; padding: 5px 8px; }
    th { background-color: $hover; text-align: left; }
    .picture { line-height: 100%; }
""")


class PageView(QTextBrowser):
    link_followed = Signal(str)
    """The address of a link within the manual."""

    def __init__(self) -> None:
        super().__init__(openLinks=False)
        named(self, "help_page", "Page")
        self.page = ""
        self._words: list[str] = []
        self._picture_width = 0
        self._kept = 0
        """The position to return to when a resize has ended."""
        self.document().setDocumentMargin(_MARGIN)
        self._resized = QTimer(self, singleShot=True, interval=_RESIZE_PAUSE_MS)
        self._resized.timeout.connect(self._refit)
        self.anchorClicked.connect(self._follow)
        theme_events().changed.connect(self._redraw)

    @property
    def position(self) -> int:
        """The first character in view. Unlike the scroll bar's value, it outlasts a new layout."""
        return self.cursorForPosition(QPoint(_MARGIN, 0)).position()

    def scroll_to(self, position: int) -> None:
        block = self.document().findBlock(position)
        top = self.document().documentLayout().blockBoundingRect(block).top()
        self.verticalScrollBar().setValue(round(top) if position else 0)
        self._kept = position

    def show_address(self, address: str) -> None:
        page, _, anchor = address.partition("#")
        if page != self.page:
            self.page = page
            self._render()
        self.verticalScrollBar().setValue(0)
        if anchor:
            self.scrollToAnchor(anchor)
        self._kept = self.position

    def mark(self, words: list[str]) -> None:
        """Highlight these words, on this page and on those that follow."""
        self._words, marks = words, []
        color = QColor(theme().warning)
        color.setAlpha(_MATCH_OPACITY)
        for word in (word for word in words if len(word) > 1):
            cursor = QTextCursor(self.document())
            while not (cursor := self.document().find(word, cursor)).isNull():
                mark = QTextEdit.ExtraSelection()
                mark.cursor = cursor
                mark.format.setBackground(color)
                marks.append(mark)
        self.setExtraSelections(marks)

    def resizeEvent(self, event: QResizeEvent) -> None:
        """Keep lines short enough to read, in the middle of a wide window."""
        if not self._resized.isActive():
            self._kept = self.position
            self._resized.start()
        spare = max(0, self.width() - _WIDEST_TEXT - 2 * _MARGIN) // 2
        if spare != self.viewportMargins().left():
            self.setViewportMargins(spare, 0, spare, 0)
        super().resizeEvent(event)
        self._resized.start()

    def _text_width(self) -> int:
        margins, bar = self.viewportMargins(), self.verticalScrollBar().sizeHint().width()
        room = self.contentsRect().width() - margins.left() - margins.right() - bar
        return max(1, room - 2 * _MARGIN)

    def _refit(self) -> None:
        kept = self._kept
        if self._picture_width not in (0, self._text_width()):
            self._render()
        self.scroll_to(kept)

    def _redraw(self) -> None:
        if self.page:
            position = self.position
            self._render()
            self.scroll_to(position)

    def _render(self) -> None:
        document, font = self.document(), self.font()
        document.clear()
        font.setPointSizeF(font.pointSizeF() * _TEXT_SCALE)
        document.setDefaultFont(font)
        fixed_font = QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont).family()
        document.setDefaultStyleSheet(
            _STYLE.substitute(msgspec.structs.asdict(theme()), fixed_font=fixed_font)
        )
        self._picture_width = 0
        tokens = manual.tokens_of(self.page)
        sections = iter(manual.sections_of(self.page))
        for opening, inline in pairwise(tokens):
            children = inline.children or []
            if opening.type == "heading_open":
                opening.attrSet("id", next(sections).anchor)
            for child in children:
                if child.type == "image":
                    opening.attrSet("class", "picture")
                    self._add_picture(child)
                elif child.type == "link_open":
                    self._resolve_link(child)
        html = manual.MARKDOWN.renderer.render(tokens, manual.MARKDOWN.options, {})
        self.setHtml(html.replace("\n</code></pre>", "</code></pre>"))
        document.size()  # finishes the layout, which scrolling needs
        self.mark(self._words)

    def _add_picture(self, token: Token) -> None:
        """Scale it here, since Qt's own scaling makes the text in a screenshot ragged."""
        source = manual.resolve(self.page, str(token.attrs["src"]))
        image = QImage(str(manual.FOLDER / source))
        self._picture_width = self._text_width()
        width = min(image.width(), self._picture_width)
        if not image.isNull():
            pixels = round(width * self.devicePixelRatioF())
            image = image.scaledToWidth(pixels, Qt.TransformationMode.SmoothTransformation)
        self.document().addResource(QTextDocument.ResourceType.ImageResource, QUrl(source), image)
        token.attrs.update(src=source, width=width)

    def _resolve_link(self, token: Token) -> None:
        link = str(token.attrs["href"])
        if QUrl(link).isRelative():
            address = manual.resolve(self.page, link)
            if manual.exists(address.partition("#")[0]):
                token.attrSet("href", address)
            else:  # such as the changelog, which only a checkout has
                del token.attrs["href"]

    def _follow(self, url: QUrl) -> None:
        if url.isRelative():
            self.link_followed.emit(url.toString())
        else:
            QDesktopServices.openUrl(url)
