"""The init command, which writes a first suite."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tui_eval.cli.common.options import PATH
from tui_eval.cli.common.streams import print_message, print_warnings
from tui_eval.domain.text import fix_surrogates, format_count, format_one_line

if TYPE_CHECKING:
    from tui_eval.domain.suite import Suite


@click.command()
@click.argument("path", metavar="[FILE]", type=PATH, default="suite.yaml")
@click.option(
    "--from",
    "source",
    type=PATH,
    metavar="SOURCE",
    help="A spreadsheet, a file of prompts or conversations, or a promptfoo config.",
)
@click.option(
    "--map",
    "pairs",
    multiple=True,
    metavar="NAME=EXPRESSION",
    help="Take a field from a heading, a JMESPath expression or a template: prompt=Question.",
)
@click.option(
    "--rows", "rows_expression", metavar="EXPRESSION", help="The path of the rows in JSON or YAML."
)
@click.option("--sheet", metavar="NAME", help="The workbook's sheet.")
@click.option("--encoding", metavar="NAME", help="The encoding of SOURCE, such as cp1252.")
@click.option("--system", default="", metavar="TEXT", help="The system prompt, or file://PATH.")
@click.option("-m", "--model", "models", multiple=True, metavar="MODEL", help="List this model.")
@click.option("--base-url", default="", metavar="URL", help="The endpoint of those models.")
def init(
    path: Path,
    *,
    source: Path | None,
    pairs: tuple[str, ...],
    rows_expression: str | None,
    sheet: str | None,
    encoding: str | None,
    system: str,
    models: tuple[str, ...],
    base_url: str,
) -> None:
    """Write a starter suite, or convert one with --from. It never overwrites a file."""
    from tui_eval.importers.columns.mapper import parse_map_options
    from tui_eval.importers.suites.datasets import INIT_FIELDS
    from tui_eval.importers.suites.draft import InitRequest
    from tui_eval.importers.suites.writer import write_suite

    request = InitRequest(
        path=path,
        source=source,
        system=fix_surrogates(system),
        models=[fix_surrogates(name) for name in models],
        base_url=base_url,
        headings=parse_map_options(pairs, fields=INIT_FIELDS),
        rows_expression=rows_expression,
        sheet=sheet,
        encoding=encoding,
    )
    written = write_suite(request)
    suite = written.loaded.suite
    name = shlex.quote(str(path))
    if source is None and not models:
        print_message(f"Wrote {path}. Put in your own models and cases, then: tui-eval run {name}")
        return
    print_message(f"Wrote {path}, with {format_count(len(suite.cases), 'case')}.")
    for line in written.summary_lines:
        print_message(format_one_line(line))
    print_warnings(written.loaded.warnings)
    print_message(f"See what will be sent: tui-eval validate {name}")
    print_message(f"Then run it: tui-eval run {name}{_format_missing_flags(suite)}")


def _format_missing_flags(suite: "Suite") -> str:
    from tui_eval.providers.presets import PRESETS

    if not suite.models:
        return " -m NAME --base-url URL"
    for model in suite.models:
        provider, _, _ = model.model.partition("/")
        if not model.base_url and provider not in PRESETS:
            return " --base-url URL"
    return ""
