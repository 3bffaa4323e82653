"""Run the JSON Schema Test Suite through the suite's schema loader and the check of a reply.

ARCHIVE is a .tar.gz of github.com/json-schema-org/JSON-Schema-Test-Suite. The exit code is 1 if a
required test disagrees.
"""

import argparse
import json
import sys
import tarfile
import tempfile
from collections import Counter, defaultdict
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path, PurePosixPath

from tui_eval.checks.outcome import check_reply
from tui_eval.domain.case import Case
from tui_eval.domain.completion import Completion
from tui_eval.domain.errors import InputError
from tui_eval.domain.reply import Status
from tui_eval.domain.transcript import Transcript
from tui_eval.suite.fields.schemas import SchemaLoader

DRAFTS = {
    "draft7": "http://json-schema.org/draft-07/schema#",
    "draft2020-12": "https://json-schema.org/draft/2020-12/schema",
}
# The test suite expects its remote schemas to be served here. Nothing is fetched.
REMOTE = "http://localhost:1234/"
REQUIRED = "required"
OPTIONAL_SECTIONS = {"optional": "optional", "format": "optional formats"}


class Agreement(StrEnum):
    AGREE = "agree"
    DISAGREE = "disagree"
    REMOTE = "remote"
    FORMAT_ASSERTED = "format asserted"


@dataclass(frozen=True, kw_only=True)
class SchemaGroup:
    """One schema of the test suite, with its tests."""

    draft: str
    section: str
    title: str
    schema: dict | bool
    tests: list[dict]


def read_groups(archive):
    with tarfile.open(archive) as tar:
        for member in tar:
            path = PurePosixPath(member.name)
            is_test_file = member.isfile() and "tests" in path.parts and path.suffix == ".json"
            draft = next((part for part in path.parts if part in DRAFTS), None)
            if not is_test_file or draft is None:
                continue
            directory_name = path.parent.name
            section = REQUIRED if directory_name == draft else OPTIONAL_SECTIONS[directory_name]
            for group in json.load(tar.extractfile(member)):
                yield SchemaGroup(
                    draft=draft,
                    section=section,
                    title=f"{path.stem}: {group['description']}",
                    schema=group["schema"],
                    tests=group["tests"],
                )


def run_group(group, directory):
    """Return an `Agreement` for each test in `group`."""
    schema = group.schema
    if isinstance(schema, dict):
        # The archive identifies the draft by directory, whereas a user sets `$schema`.
        schema = {"$schema": DRAFTS[group.draft], **schema}
    text = json.dumps(schema)
    (directory / "schema.json").write_text(text)
    try:
        loaded, files = SchemaLoader(directory).load("schema.json")
    except InputError as error:
        is_remote = REMOTE in text and "not a file in the suite" in str(error)
        agreement = Agreement.REMOTE if is_remote else Agreement.DISAGREE
        return [agreement] * len(group.tests)
    if loaded.get("$schema", "").startswith(REMOTE):
        return [Agreement.REMOTE] * len(group.tests)
    case = Case(id="test", messages=[], schema=loaded, schema_files=files)
    return [run_test(test, case) for test in group.tests]


def run_test(test, case):
    reply = Completion(output=json.dumps(test["data"]), finish_reason="stop")
    status = check_reply(case, Transcript.from_completion(reply)).status
    expected_status = Status.PASS if test["valid"] else Status.FAIL
    if status == expected_status:
        return Agreement.AGREE
    if status == Status.FAIL and "only an annotation by default" in test["description"]:
        return Agreement.FORMAT_ASSERTED
    return Agreement.DISAGREE


def count_agreements(archive):
    """Count by draft and section, and name each test that disagrees on stderr."""
    counts = defaultdict(Counter)
    with tempfile.TemporaryDirectory() as directory:
        for group in read_groups(archive):
            agreements = run_group(group, Path(directory))
            counts[group.draft, group.section].update(agreements)
            for test, agreement in zip(group.tests, agreements, strict=True):
                if agreement == Agreement.DISAGREE:
                    location = f"{group.draft} {group.section} {group.title}"
                    print(f"{location}: {test['description']}", file=sys.stderr)
    return counts


def print_table(counts):
    headings = ["draft", "tests", *Agreement]
    rows = [headings, ["---"] * len(headings)]
    for (draft, section), count in sorted(counts.items()):
        cells = [str(count[agreement]) for agreement in Agreement]
        rows.append([draft, section, *cells])
    for row in rows:
        print(f"| {' | '.join(row)} |")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.bench.json_schema", description=__doc__)
    parser.add_argument("archive", type=Path, metavar="ARCHIVE")
    counts = count_agreements(parser.parse_args().archive)
    if not counts:
        parser.error("the archive has no tests for these drafts")
    print_table(counts)
    for draft in DRAFTS:
        if counts[draft, REQUIRED][Agreement.DISAGREE]:
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
