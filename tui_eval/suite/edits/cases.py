"""Apply reference, drop and rubric edits to a suite's cases, and report stale edits."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property

from tui_eval.domain.case import Case, RubricItem
from tui_eval.suite.edits.file import Edit, EditKind, LocatedEdits
from tui_eval.suite.edits.fingerprints import CaseAndRow, CaseFingerprints
from tui_eval.suite.problems import Problems
from tui_eval.suite.syntax.tree import Node


class EditedCases:
    def __init__(self, built_cases: Sequence[CaseAndRow], *, problems: Problems) -> None:
        self._built_cases = built_cases
        self._problems = problems
        self._row_ids = {case.id for case, row in built_cases if row}
        # The cases before any edit is applied, including dropped ones.
        self.original_cases = {case.id: case for case, _ in built_cases}
        # By current case id.
        self.references: dict[str, Edit] = {}
        self.drops: dict[str, Edit] = {}
        self.warnings: list[str] = []

    @cached_property
    def fingerprints(self) -> CaseFingerprints:
        return CaseFingerprints(self._built_cases)

    @property
    def dropped(self) -> list[Case]:
        return [self.original_cases[case_id] for case_id in self.drops]

    def apply_edits(self, edits: LocatedEdits, *, must_pass: Collection[str]) -> list[CaseAndRow]:
        """Apply `edits` to the original cases, in place of any edits that were applied before."""
        self.references = {}
        self.drops = {}
        self.warnings = []
        for edit, node in edits:
            if edit.kind in (EditKind.ADDED, EditKind.RUBRIC_ITEMS):
                continue
            case = self._resolve_case(edit, node)
            if case is None:
                continue
            if edit.kind is EditKind.REFERENCES:
                self._record_reference(case, edit=edit, node=node)
            else:
                self._record_drop(case, edit=edit, node=node, must_pass=must_pass)

        remaining_cases = []
        for case, row in self._built_cases:
            if case.id in self.drops:
                continue
            if case.id in self.references:
                reference = self.references[case.id].fields["reference"].strip("\n")
                remaining_cases.append((replace(case, reference=reference), row))
            else:
                remaining_cases.append((case, row))
        if items := self._read_rubric_items(edits):
            return [(_add_rubric_items(case, items), row) for case, row in remaining_cases]
        return remaining_cases

    def _read_rubric_items(self, edits: LocatedEdits) -> list[RubricItem]:
        items = []
        for edit, node in edits:
            if edit.kind is not EditKind.RUBRIC_ITEMS:
                continue
            item = RubricItem(edit.fields["text"].strip())
            if not item.text:
                self._problems.add(node, "a rubric item is empty.")
            elif item in items:
                self._problems.add(node, f"the rubric item '{item.text}' has already been added.")
            items.append(item)
        return items

    def _resolve_case(self, edit: Edit, node: Node) -> Case | None:
        case_id = edit.case_id
        fingerprint = edit.fields.get("fingerprint")
        if fingerprint:
            current_id = self.fingerprints.find_case_id(case_id, fingerprint)
            if current_id is not None:
                return self.original_cases[current_id]
        if case_id not in self.original_cases:
            self.warnings.append(
                f"{node.file}:{node.line}: the suite has no case '{case_id}', "
                "so this edit has no effect. Remove it."
            )
            return None
        if not fingerprint and case_id not in self._row_ids:
            return self.original_cases[case_id]

        cause = f"the input of '{case_id}' has changed since this edit was made."
        if not fingerprint:
            cause = f"'{case_id}' is a dataset row, so an edit of it needs a 'fingerprint'."
        self._problems.add(
            node,
            f"{cause} Remove the edit or, if it is meant for the case as it is now, "
            f"give it this line: fingerprint: {self.fingerprints.get_fingerprint(case_id)}",
        )
        return None

    def _record_reference(self, case: Case, *, edit: Edit, node: Node) -> None:
        if case.id in self.references:
            self._problems.add(node, f"'{case.id}' already has a kept reference. Remove one.")
        accepted_references = ("", edit.fields.get("replaces"), edit.fields["reference"])
        if case.reference not in accepted_references:
            self._problems.add(
                node,
                f"the suite's own reference for '{case.id}' has changed since this one was kept. "
                "Remove the one that you do not want.",
            )
        self.references[case.id] = edit

    def _record_drop(
        self, case: Case, *, edit: Edit, node: Node, must_pass: Collection[str]
    ) -> None:
        if any(name in must_pass for name in case.selector_names):
            self._problems.add(
                node,
                f"'{case.id}' cannot be dropped while the gate's 'must_pass' names it.",
            )
        self.drops[case.id] = edit
        if len(self.drops) == len(self.original_cases):
            self._problems.add(node, f"'{case.id}' cannot be dropped: it is the last case.")


def _add_rubric_items(case: Case, items: Sequence[RubricItem]) -> Case:
    texts = {item.text for item in case.rubric}
    new_items = [item for item in items if item.text not in texts]
    return replace(case, rubric=(*case.rubric, *new_items))
