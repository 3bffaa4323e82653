"""Format a case as one string: its messages with role labels, then its expected answer."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from tui_eval.domain.case import Case
from tui_eval.domain.message import (
    SYSTEM_ROLES,
    AttachmentPart,
    ContentPart,
    Message,
    Part,
    ReasoningPart,
    TextPart,
    ToolCall,
    ToolResultPart,
    elide_base64,
    parse_native_attachment,
)
from tui_eval.domain.text import format_count, to_string
from tui_eval.reports.text_style import TextStyle
from tui_eval.tui.rendering.lines import (
    Highlight,
    Line,
    Segment,
    extract_highlights,
    get_plain_text,
)

_ROLE_STYLES = {"user": TextStyle.ACCENT | TextStyle.BOLD}
_ANSWER_STYLE = TextStyle.GOOD | TextStyle.BOLD


@dataclass(frozen=True, kw_only=True)
class CaseText:
    text: str
    highlights: list[Highlight]
    # Offsets of the last user turn, and of the expected value or reference.
    question_start: int
    answer_start: int
    # A short description of the messages before the question.
    history_summary: str


def build_case_text(case: Case, *, with_answer: bool = True) -> CaseText:
    messages = case.messages
    if case.shared_system:
        messages = [Message.from_text("system", case.shared_system), *messages]
    roles = [message.role for message in messages]
    user_turns = [index for index, role in enumerate(roles) if role == "user"]
    question_index = max(user_turns, default=0)

    history_segments: Line = []
    for message in messages[:question_index]:
        history_segments += [*_build_turn(message), Segment("\n")]
    question_segments: Line = []
    for message in messages[question_index:]:
        question_segments += [Segment("\n"), *_build_turn(message)]
    question_segments = question_segments[1:]
    if roles in ([], ["user"]):
        # A single user message needs no role label.
        question_segments = [Segment(get_plain_text(question_segments[1:]) or "(no prompt)")]
    if case.tools:
        names = ", ".join(str(tool.get("name")) for tool in case.tools)
        question_segments += [Segment("\nTools: ", TextStyle.ACCENT), Segment(names)]
    if instructions := case.simulated_user.get("instructions"):
        label = Segment("\nSimulated user: ", TextStyle.ACCENT)
        question_segments += [label, Segment(instructions.rstrip("\n"))]
    answer = build_answer_segments(case) if with_answer else []
    if answer:
        question_segments.append(Segment("\n"))

    segments = history_segments + question_segments + answer
    return CaseText(
        text=get_plain_text(segments),
        highlights=extract_highlights(segments),
        question_start=len(get_plain_text(history_segments)),
        answer_start=len(get_plain_text(history_segments + question_segments)),
        history_summary=_format_summary(roles[:question_index]),
    )


def build_answer_segments(case: Case) -> Line:
    segments: Line = []
    if case.expected is not None:
        expected = Segment(to_string(case.expected))
        segments += [Segment("\n"), Segment("Expected: ", _ANSWER_STYLE), expected]
    if case.reference:
        reference = Segment(case.reference.rstrip("\n"))
        segments += [Segment("\n"), Segment("Reference: ", _ANSWER_STYLE), reference]
    return segments[1:]


def _format_summary(roles: list[str]) -> str:
    turns = [role for role in roles if role not in SYSTEM_ROLES]
    names = []
    if len(turns) < len(roles):
        names.append("system prompt")
    if turns:
        names.append(format_count(len(turns), "earlier turn"))
    return " and ".join(names)


def _build_turn(message: Message) -> Line:
    role = message.role
    label = "tool result" if role == "tool" else role
    style = TextStyle.DIM if role in SYSTEM_ROLES else TextStyle.PLAIN
    return [
        Segment(f"{label}: ", _ROLE_STYLES.get(role, TextStyle.CODE_KEYWORD)),
        Segment(_format_parts(message.parts).rstrip("\n"), style),
    ]


def _format_parts(parts: Iterable[Part]) -> str:
    return "\n".join(_format_part(part) for part in parts if not isinstance(part, ReasoningPart))


def _format_part(part: ContentPart | ToolCall | ToolResultPart) -> str:
    match part:
        case TextPart(text):
            return text
        case ToolCall():
            return str(part)
        case ToolResultPart(_, content):
            return _format_parts(content)
        case AttachmentPart():
            return part.label
    return _format_native_part(part.source)


def _format_native_part(part: Any) -> str:
    """Format a provider's native block. One of an unknown type is shown as JSON."""
    if attachment := parse_native_attachment(part):
        return attachment.label
    part = elide_base64(part)
    match part:
        case {"name": name, "input": arguments} | {"name": name, "arguments": arguments}:
            return str(ToolCall(name, to_string(arguments)))
        case {"type": "tool_result", "content": result}:
            return f"← {to_string(result)}"
    return to_string(part)
