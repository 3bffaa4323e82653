"""Textual's command palette, listing the view's actions and the run's cases.

The app passes it keys and clicks in order. Its list is filled asynchronously and may lag behind
fast typing, so the action for Enter is computed from the current query instead.
"""

import asyncio
from collections.abc import Sequence
from functools import partial

from rich.text import Text
from textual import events
from textual.command import Command, CommandInput, CommandList, CommandPalette, Hit, Hits, Provider
from textual.geometry import Offset

from tui_eval.domain.errors import TuiEvalError
from tui_eval.domain.text import format_one_line
from tui_eval.tui.input.key_events import get_typed_text, run_widget_binding
from tui_eval.tui.input.keys import KeyBinding
from tui_eval.tui.input.mouse import is_click
from tui_eval.tui.input.router import InputRouter
from tui_eval.tui.rendering.lines import fit_text
from tui_eval.tui.rendering.pages import clamp
from tui_eval.tui.screens.run import RunView
from tui_eval.tui.state.case_search import CaseFinder, ListedCase
from tui_eval.tui.view import CursorPosition
from tui_eval.tui.widgets.help import KEYS_COLUMN_WIDTH
from tui_eval.tui.widgets.overlays import find_matching_choices

_CURSOR_STEPS = {"up": -1, "down": 1, "pageup": -10, "pagedown": 10}
_WHEEL_STEPS = {events.MouseScrollUp: -3, events.MouseScrollDown: 3}


class _CaseActions:
    def __init__(self, router: InputRouter) -> None:
        self._router = router
        self.finder = CaseFinder(router.state)

    def build_case_action(self, case: ListedCase) -> KeyBinding:
        return KeyBinding(
            [], f"case {case.id}: {case.question}", partial(self._navigate_to, case.id)
        )

    def build_search_action(self, text: str) -> KeyBinding:
        return KeyBinding(
            [], f'list the cases and replies that contain "{text}"', partial(self._search, text)
        )

    def _navigate_to(self, case_id: str) -> None:
        """Open the case in the Run view, or stay in the Grade view if the case has a rubric."""
        router = self._router
        is_grading = router.ui.view_name == "Grade" and self.finder.has_rubric(case_id)
        router.navigate_to("Grade" if is_grading else "Run")
        router.view.set_cursor_position(CursorPosition(case_id=case_id))

    def _search(self, text: str) -> None:
        self._router.navigate_to("Run")
        view = self._router.view
        if isinstance(view, RunView):
            view.filter_cases(text)


def find_matching_actions(bindings: Sequence[KeyBinding], query: str) -> list[KeyBinding]:
    """Return the matching `bindings`, best first, with those that save a grade last."""
    titles = [binding.title for binding in bindings]
    matches = [bindings[index] for index in find_matching_choices(titles, query)]
    return sorted(matches, key=lambda binding: binding.saves_grade)


def _build_hit(binding: KeyBinding) -> Hit:
    # Use `Text`, so that a key such as [ is not parsed as markup.
    label = Text(fit_text(binding.keys_label, KEYS_COLUMN_WIDTH), style="bold")
    return Hit(
        score=1,
        match_display=Text.assemble(label, format_one_line(binding.title)),
        command=binding.action,
        text=binding.title,
    )


class _ActionProvider(Provider):
    async def search(self, query: str) -> Hits:
        palette = self.app.screen
        if not isinstance(palette, ActionPalette):
            return
        for binding in palette.find_matches(query):
            yield _build_hit(binding)
        for binding in await palette.find_cases(query):
            yield _build_hit(binding)

    async def discover(self) -> Hits:
        async for hit in self.search(""):
            yield hit


class ActionPalette(CommandPalette):
    DEFAULT_CSS = """
    /* Its own icon is an emoji, whose width terminals disagree on. */
    ActionPalette SearchIcon { display: none; }
    ActionPalette CommandList { text-wrap: nowrap; text-overflow: ellipsis; }
    ActionPalette CommandList > .option-list--option { text-style: none; }
    """

    def __init__(self, router: InputRouter) -> None:
        super().__init__(
            providers=[_ActionProvider], placeholder="Type part of an action or a case"
        )
        self._actions = router.list_bindings()
        self._cases = _CaseActions(router)
        # Cases by query. They load asynchronously, so they are listed last and never preselected.
        self._case_matches: dict[str, list[KeyBinding]] = {}
        # The row that Enter runs. None until the user types or moves the cursor.
        self._cursor: int | None = None
        self._is_dragging = False

    def _list_current_matches(self) -> list[KeyBinding]:
        query = self._get_query()
        return self.find_matches(query) + self._case_matches.get(query, [])

    def _get_query(self) -> str:
        return self.query_one(CommandInput).value.strip()

    def find_matches(self, query: str) -> list[KeyBinding]:
        """Return the matches for `query` that need no background search."""
        matches = find_matching_actions(self._actions, query)
        if not query:
            return matches
        if case := self._cases.finder.find_by_id(query):
            matches.insert(0, self._cases.build_case_action(case))
        return [*matches, self._cases.build_search_action(query)]

    async def find_cases(self, query: str) -> list[KeyBinding]:
        if not query:
            return []
        search = asyncio.wrap_future(self._cases.finder.load_suggestions(query))
        try:
            # The next key cancels this task, which must not cancel the loader's future.
            cases = await asyncio.shield(search)
        except TuiEvalError:
            # The search entry reports the error when it is selected.
            return []
        actions = [self._cases.build_case_action(case) for case in cases if case.id != query]
        self._case_matches = {query: actions}
        return actions

    # Keys

    def get_selected_action(self) -> KeyBinding | None:
        return None if self._cursor is None else self._list_current_matches()[self._cursor]

    async def press(self, key: str) -> None:
        if key in _CURSOR_STEPS:
            self._move_cursor(_CURSOR_STEPS[key])
        elif text := get_typed_text(key):
            self.type_text(text)
        else:
            await run_widget_binding(self.query_one(CommandInput), key)
            self._select_best_match()

    def type_text(self, text: str) -> None:
        field = self.query_one(CommandInput)
        field.replace(format_one_line(text), *field.selection)
        self._select_best_match()

    def _select_best_match(self) -> None:
        """Select the first match, unless it saves a grade and the query is ambiguous."""
        query = self._get_query()
        # Exclude the search entry, which matches any query.
        matches = self.find_matches(query)[:-1]
        is_ambiguous = len(matches) > 1 and matches[0].saves_grade
        self._cursor = 0 if query and not is_ambiguous else None
        self._show_cursor()

    def _move_cursor(self, step: int) -> None:
        matches = self._list_current_matches()
        if not matches:
            return
        if self._cursor is None:
            row = self.query_one(CommandList).scroll_offset.y
        else:
            row = self._cursor + step
        self._cursor = clamp(row, maximum=len(matches) - 1)
        self._show_cursor()

    def on_option_list_option_highlighted(self) -> None:
        # Textual highlights the first row after it refills the list.
        self._show_cursor()

    def _show_cursor(self) -> None:
        commands = self.query_one(CommandList)
        if self._cursor is None or self._cursor < commands.option_count:
            commands.highlighted = self._cursor

    # Mouse

    def contains_position(self, position: Offset) -> bool:
        parts = [self.query_one(CommandInput), self.query_one(CommandList)]
        return any(part.region.contains_point(position) for part in parts)

    def get_action_at(self, position: Offset) -> KeyBinding | None:
        """Return the action currently drawn at `position`."""
        index = self.get_style_at(*position).meta.get("option")
        options = self.query_one(CommandList).options
        if index is None or index >= len(options):
            return None
        option = options[index]
        title = option.hit.text if isinstance(option, Command) else None
        rows = self._actions + self._list_current_matches()
        return next((binding for binding in rows if binding.title == title), None)

    def handle_scroll(self, event: events.MouseEvent) -> bool:
        """Scroll the list if `event` is a wheel or scrollbar event, and return whether it was."""
        commands = self.query_one(CommandList)
        bar = commands.vertical_scrollbar.region
        if not isinstance(event, events.MouseMove):
            self._is_dragging = is_click(event) and bar.contains_point(event.screen_offset)
        if self._is_dragging:
            fraction = (event.screen_y - bar.y) / max(1, bar.height - 1)
            top = round(fraction * commands.max_scroll_y)
        elif type(event) in _WHEEL_STEPS:
            top = commands.scroll_offset.y + _WHEEL_STEPS[type(event)]
        else:
            return False
        commands.scroll_to(y=top, animate=False, immediate=True)
        # Clear the selection, so that Enter cannot run a row that is no longer visible.
        self._cursor = None
        self._show_cursor()
        return True
