"""Parse HTML into its tags, attributes, links and text."""

from html.parser import HTMLParser


class ParsedHtml(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags = set()
        self.links = []
        self.attributes = []
        self._texts = []
        self.feed(html)
        self.text = "".join(self._texts)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes
        self.links += [value for name, value in attributes if name in ("href", "src")]

    def handle_data(self, data):
        self._texts.append(data)
