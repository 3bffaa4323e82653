"""Semantic text styles. A theme maps them to colours and attributes."""

from enum import IntFlag, auto


class TextStyle(IntFlag):
    """Styles combine with `|`. If two set the same attribute, the later member takes precedence."""

    PLAIN = 0
    GOOD = auto()
    BAD = auto()
    WARNING = auto()
    ACCENT = auto()
    DIM = auto()
    BORDER = auto()
    SCROLLBAR = auto()
    CODE_KEY = auto()
    CODE_STRING = auto()
    CODE_NUMBER = auto()
    CODE_KEYWORD = auto()
    # A bar of a chart.
    BAR = auto()
    # The backgrounds of a heat map, from worst to best.
    HEAT_0 = auto()
    HEAT_1 = auto()
    HEAT_2 = auto()
    HEAT_3 = auto()
    HEAT_4 = auto()
    HEAT_5 = auto()
    CURSOR_ROW = auto()
    # The span at which a check failed.
    FAILED_SPAN = auto()
    # Words that are not in the adjacent reply.
    DIFFERENCE = auto()
    # A match of the search text.
    SEARCH_MATCH = auto()
    BOLD = auto()
    ITALIC = auto()
    UNDERLINE = auto()
    REVERSE = auto()
