"""A label for a lesson's text, which anyone may have written."""

import html
import re
from itertools import groupby

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QLabel, QSizePolicy

_ITEM = re.compile(r"\s*(?:[-*]|(\d{1,3}\.))\s+(.*)")
_MARKS = re.compile(
    r"`(?P<code>[^`]+)`"
    r"|\*\*(?P<b>[^*]+)\*\*"
    r"|(?<![\w*])\*(?P<i>[^*\s](?:[^*]*[^*\s])?)\*(?![\w*])"
)
_LONG_WORD = re.compile(r"\S{28}(?=\S)")


def rich_text(text: str) -> str:
    """Qt's markup for paragraphs, lists, **bold**, *italics* and `code`.

    All else stays as it was typed, so that HTML, links and pictures are only text.
    """
    blocks = []
    for paragraph in re.split(r"\n\s*\n", text.strip()):
        for is_list, lines in groupby(paragraph.splitlines(), lambda t: bool(_ITEM.match(t))):
            if is_list:
                items = filter(None, map(_ITEM.match, lines))
                rows = (
                    f"<tr><td>{item[1] or '•'}&nbsp;</td><td>{_inline(item[2])}</td></tr>"
                    for item in items
                )
                blocks.append(f'<table style="margin: 0 0 6px 0">{"".join(rows)}</table>')
            else:
                blocks.append(
                    f'<p style="margin: 0 0 6px 0">{"<br>".join(map(_inline, lines))}</p>'
                )
    return "".join(blocks)


def _inline(line: str) -> str:
    def tagged(mark: re.Match[str]) -> str:
        return "".join(f"<{tag}>{part}</{tag}>" for tag, part in mark.groupdict().items() if part)

    breakable = _LONG_WORD.sub("\\g<0>\N{ZERO WIDTH SPACE}", line)  # a label wraps only at spaces
    return _MARKS.sub(tagged, html.escape(breakable))


class Prose(QLabel):
    def __init__(self, role: str = "") -> None:
        super().__init__(textFormat=Qt.TextFormat.RichText, wordWrap=True)
        self.setProperty("role", role)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        policy = self.sizePolicy()
        policy.setHorizontalPolicy(QSizePolicy.Policy.Ignored)
        self.setSizePolicy(policy)

    def show_text(self, text: str) -> None:
        self.setText(rich_text(text))
        self.setVisible(bool(text.strip()))
