"""Reading HTML and SVG back, and names that try to be more than names."""

from html.parser import HTMLParser

HOSTILE = [
    "<script>alert(1)</script>",
    '"><img src=x onerror=alert(1)>',
    "=1+1",
    "[bold]x[/bold] [a](b)",
    r"$x$ $\nosuch{$",
    "a|b **c** `d` ~~e~~",
    "\x1b[31mred\nline",
    "新しいデザイン",
    "{{ 7 * 7 }} {0} %s",
]


class Page(HTMLParser):
    """A page's tags, their attributes and its text, styles left out."""

    def __init__(self, source):
        super().__init__()
        self.tags, self.attributes, self.pieces = [], [], []
        self.feed(source)

    @property
    def text(self):
        return " ".join(self.pieces)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes += attrs

    def handle_data(self, data):
        if data.strip() and self.tags[-1:] != ["style"]:
            self.pieces.append(data.strip())
