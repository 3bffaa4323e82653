"""Drive the app's views on a real database without a terminal, and read the rendered lines."""

from pathlib import Path

from tui_eval.storage.database import open_store
from tui_eval.storage.runs import get_run
from tui_eval.tui.app import EvalApp
from tui_eval.tui.input.key_events import get_typed_text
from tui_eval.tui.rendering.layout import compute_layout
from tui_eval.tui.state.app_state import AppState
from tui_eval.tui.view import Size


class Window:
    def __init__(
        self, db="tui-eval.db", view="Grade", grader="me", run=None, size=(130, 40), **options
    ):
        with open_store(Path(db)) as store:
            self.state = AppState(store, run=get_run(store, run), grader=grader, **options)
        self.router = EvalApp(self.state, view_name=view).router
        self.size = Size(*size)
        self.router.update()
        self.draw()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.state.close()

    @property
    def view(self):
        return self.router.ui.view_name

    def draw(self):
        self.layout = compute_layout(self.router, self.size)
        self.lines = self.layout.draw()
        self.text = "\n".join("".join(segment.text for segment in line) for line in self.lines)
        return self.text

    def press(self, *keys):
        """Press `keys` and return the screen.

        The editor needs a terminal, so typing only appends.
        """
        for key in keys:
            if self.router.should_send_to_editor(key):
                self.router.set_prompt_text(self.router.ui.prompt.text + get_typed_text(key))
            else:
                self.router.press(key)
            self.draw()
        return self.text

    def get_styles_of(self, expected):
        """Return the styles of the segments that contain `expected`."""
        return {style for line in self.lines for text, style in line if expected in text}
