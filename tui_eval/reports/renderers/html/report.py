"""Render a self-contained HTML page.

Its Content Security Policy blocks requests and other scripts.
"""

import base64
import hashlib
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from tui_eval.domain.suite import Run
from tui_eval.domain.text import escape_control_characters, format_count
from tui_eval.reports.decision.page import build_decision_page
from tui_eval.reports.decision.table import DecisionTable
from tui_eval.reports.load import load_table
from tui_eval.reports.number_formatting import format_grader_label
from tui_eval.reports.renderers.html.budget import ByteBudget, KeptChunks, count_bytes
from tui_eval.reports.renderers.html.cases import (
    CaseOutline,
    LabelledText,
    build_case_outlines,
    build_case_view,
    get_shared_system,
)
from tui_eval.reports.renderers.html.images import ImageEmbedder
from tui_eval.reports.renderers.html.links import LinkBuilder
from tui_eval.reports.renderers.html.scatter import compute_layout
from tui_eval.reports.renderers.html.tables import TableRenderer
from tui_eval.reports.replies import ReviewedCase, load_reviewed_cases
from tui_eval.reports.sections import Notice, as_cell
from tui_eval.reports.text_style import TextStyle
from tui_eval.storage import stored_cases
from tui_eval.storage.database import Store

MAX_BYTES = 10_000_000
# Reserved for the output of page.html itself: the stylesheet, the script and the titles.
_TEMPLATE_BYTES = 400_000
_MAX_TITLE_LENGTH = 2_000
# The limit for each of the leaderboard, a list of notices and the system prompts.
_SUMMARY_BLOCK_BYTES = 300_000
# Reserved for those, the tables and their links, which also get whatever the cases leave unused.
_TABLE_BYTES = 2_000_000
# The part of the cases' bytes that images may take.
_IMAGE_BYTES = 4_000_000
_MAX_TEXT_LENGTH = 20_000
# A case that renders larger than this is rendered again with a lower text limit.
_LARGE_CASE_BYTES = 1_000_000
_MAX_LARGE_CASE_TEXT_LENGTH = 300
_MAX_LARGE_CASE_BLOCK_COUNT = 20

_CHUNKS_PER_WRITE = 100
_BATCH_REPLY_COUNT = 60
# In the order of concatenation.
_SCRIPT_NAMES = (
    "dom.js",
    "navigation.js",
    "markdown.js",
    "search.js",
    "filter.js",
    "open_case.js",
    "replies.js",
    "main.js",
)
_STYLE_NAMES = ("base.css", "decision.css", "replies.css", "print.css")


def render_html_report(
    store: Store, run: Run, *, is_full: bool, slice_fields: Sequence[str] = ()
) -> Iterator[str]:
    """Render the report. Unless `is_full`, it stays under `MAX_BYTES` and states what it omits."""
    # One snapshot keeps the cases' text, which is read later, consistent with the metrics.
    with store.begin_snapshot():
        table = load_table(store, run, slice_fields=slice_fields)
        yield from _ReportRenderer(store, table, is_full=is_full).render_page()


@dataclass(frozen=True, kw_only=True)
class _RenderedCases:
    chunks: Iterator[str]
    included: Sequence[CaseOutline]
    omitted: Sequence[CaseOutline]


class _ReportRenderer:
    def __init__(self, store: Store, table: DecisionTable, *, is_full: bool) -> None:
        self._store = store
        self._table = table
        self._is_full = is_full
        self._budget = ByteBudget(
            is_limited=not is_full, remaining_bytes=MAX_BYTES - _TEMPLATE_BYTES
        )
        self._links = LinkBuilder(table, self._budget)
        self._avoidable_cases = {
            model: set(table.case_failures.list_avoidable(model)) for model in table.ranking
        }
        self._images = ImageEmbedder(max_bytes=math.inf if is_full else _IMAGE_BYTES)
        self._macros = _load_macros(max_length=self._get_text_limit(_MAX_TEXT_LENGTH))

    @cached_property
    def _large_case_macros(self) -> Any:
        return _load_macros(max_length=_MAX_LARGE_CASE_TEXT_LENGTH)

    def _get_text_limit(self, max_length: int) -> int | None:
        return None if self._is_full else max_length

    def render_page(self) -> Iterator[str]:
        table = self._table
        page = build_decision_page(table)
        # The cases come first, since a figure links only to replies that the page has.
        cases = self._render_cases()
        self._links.set_included_cases(outline.case.id for outline in cases.included)

        renderer = TableRenderer(macros=self._macros, links=self._links, budget=self._budget)
        overall = renderer.render_table(
            page.overall, max_bytes=_SUMMARY_BLOCK_BYTES, leaderboard=page.leaderboard
        )
        weak_spots = self._render_notices(page.weak_spots)
        highlights = self._render_notices(page.highlights)
        caveats = self._render_notices([[caveat] for caveat in page.caveats])
        prompts = self._take_summary_block(map(self._macros.labelled, _iter_system_prompts(table)))
        tables = renderer.render_report_tables(table, page)

        script = _read_assets("scripts", _SCRIPT_NAMES)
        template = _load_template("page.html", max_length=self._get_text_limit(_MAX_TITLE_LENGTH))
        stream = template.stream(
            page=page,
            run=table.run,
            models=table.ranking,
            overall=overall,
            weak_spots=weak_spots,
            highlights=highlights,
            caveats=caveats,
            scatter=compute_layout(page.plot) if page.plot else None,
            prompts=prompts,
            tables=tables,
            cases=cases,
            omitted_cases_text=_describe_omissions(cases),
            selections=self._links.selections,
            style=_read_assets("styles", _STYLE_NAMES),
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
        stream.enable_buffering(_CHUNKS_PER_WRITE)
        return stream

    def _render_notices(self, notices: Iterable[Notice]) -> KeptChunks:
        return self._take_summary_block(
            self._macros.notice(map(as_cell, notice), self._links) for notice in notices
        )

    def _take_summary_block(self, chunks: Iterable[str]) -> KeptChunks:
        rendered = list(chunks)
        return self._budget.take_chunks(
            rendered, count=len(rendered), max_bytes=_SUMMARY_BLOCK_BYTES
        )

    def _render_cases(self) -> _RenderedCases:
        outlines = build_case_outlines(self._table)
        if self._is_full:
            chunks = self._iter_case_chunks(outlines)
            return _RenderedCases(chunks=chunks, included=outlines, omitted=[])

        outlines.sort(key=lambda outline: outline.priority, reverse=True)
        kept = self._budget.take_chunks(
            self._iter_case_chunks(outlines),
            count=len(outlines),
            max_bytes=self._budget.remaining_bytes - _TABLE_BYTES,
        )
        by_position = {
            outline.position: chunk for chunk, outline in zip(kept.chunks, outlines, strict=False)
        }
        return _RenderedCases(
            chunks=(by_position[position] for position in sorted(by_position)),
            included=outlines[: len(by_position)],
            omitted=outlines[len(by_position) :],
        )

    def _iter_case_chunks(self, outlines: Sequence[CaseOutline]) -> Iterator[str]:
        run = self._table.run
        batch_size = max(1, _BATCH_REPLY_COUNT // (len(run.models) * run.settings.repeats))
        for start in range(0, len(outlines), batch_size):
            batch = outlines[start : start + batch_size]
            case_ids = [outline.case.id for outline in batch]
            cases = stored_cases.load_cases_by_id(self._store, run.id, case_ids)
            loaded = load_reviewed_cases(self._store, run, [cases[key] for key in case_ids])
            yield from map(self._render_case, batch, loaded)

    def _render_case(self, outline: CaseOutline, loaded: ReviewedCase) -> str:
        case, reviewed = loaded
        images, image_styles = self._images.embed_images(case)
        case_view = build_case_view(
            self._table,
            outline=outline,
            case=case,
            reviewed=reviewed,
            images=images,
            avoidable_cases=self._avoidable_cases,
        )
        chunk: str = self._macros.case(case_view, self._links, None)
        if not self._is_full and count_bytes(chunk) > _LARGE_CASE_BYTES:
            chunk = self._large_case_macros.case(
                case_view, self._links, _MAX_LARGE_CASE_BLOCK_COUNT
            )
        # Cases are kept in the order of rendering, so a kept case never refers to an omitted rule.
        return "".join([image_styles, chunk])


def _iter_system_prompts(table: DecisionTable) -> Iterator[LabelledText]:
    """Yield the shared system prompt, the models' own, and the variants' templates."""
    if shared := get_shared_system(table):
        yield LabelledText("shared", shared)

    names_by_prompt: dict[str, list[str]] = {}
    for model in table.run.models:
        if model.system:
            names_by_prompt.setdefault(model.system, []).append(model.base_name)
    for prompt, names in names_by_prompt.items():
        # A model has one column per variant, but is listed once.
        yield LabelledText(", ".join(dict.fromkeys(names)), prompt)

    variants = {model.variant: model.variant_templates for model in table.run.models}
    for variant, templates in variants.items():
        for key, text in templates.items():
            yield LabelledText(f"{key} of the variant {variant}", str(text))


def _describe_omissions(cases: _RenderedCases) -> str:
    omitted = cases.omitted
    if not omitted:
        return ""
    replies = format_count(sum(outline.reply_count for outline in omitted), "reply", "replies")
    notable_count = sum(outline.is_notable for outline in omitted)
    total = format_count(len(cases.included) + len(omitted), "case")
    return (
        f"To stay small, this page leaves out {len(omitted):,} of {total}, with {replies}. "
        "Cases with a failure or a disagreement were kept first, "
        f"and it leaves out {notable_count:,} of those. "
        "The figures cover every case, so one may count more replies than its link opens."
    )


def _read_assets(directory: str, names: Iterable[str]) -> str:
    path = files(__package__) / directory
    return "\n".join((path / name).read_text(encoding="utf-8") for name in names)


def _load_template(name: str, *, max_length: int | None) -> Template:
    """Load a template that escapes every interpolated string, and truncates it to `max_length`."""
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=partial(_sanitize_value, max_length=max_length),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["grader"] = format_grader_label
    environment.filters["plural"] = format_count
    environment.filters["classes"] = _get_css_classes
    return environment.get_template(name)


def _load_macros(*, max_length: int | None) -> Any:
    """Return the macros that render the page's size-limited chunks."""
    return _load_template("parts.html", max_length=max_length).module


@cache
def _get_css_classes(style: TextStyle) -> str:
    name = style.name or "plain"
    return name.lower().replace("|", " ")


def _sanitize_value(value: Any, *, max_length: int | None) -> Any:
    # Markup is a subclass of str, and is returned unchanged.
    if type(value) is not str:
        return value
    if max_length is not None and len(value) > max_length:
        omitted_text = format_count(len(value) - max_length, "more character")
        value = f"{value[:max_length]}… [{omitted_text} in an export with --replies]"
    return value if value.isprintable() else escape_control_characters(value.replace("\r\n", "\n"))
