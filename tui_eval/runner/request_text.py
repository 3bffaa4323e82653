"""Format a reply's requests for display, without API keys."""

import json

from tui_eval.domain.case import Case
from tui_eval.domain.message import elide_base64
from tui_eval.domain.reply import Reply
from tui_eval.domain.suite import Model
from tui_eval.providers.apis.registry import build_wire_body, get_api
from tui_eval.providers.request import Request, build_request
from tui_eval.runner.repair import build_repair_request


def describe_first_request(case: Case, model: Model) -> str:
    return _describe(build_request(case, model))


def describe_repair_request(case: Case, model: Model, reply: Reply) -> str:
    first = build_request(case, model)
    return _describe(build_repair_request(first, reply))


def _describe(request: Request) -> str:
    model = request.model
    fields = build_wire_body(request)
    body = json.dumps(elide_base64(fields), indent=2, ensure_ascii=False)
    if model.program:
        return f"{model.destination}\n\n{body}"
    # Demo and imported models have no base_url.
    if not model.base_url:
        return body
    url = model.base_url if model.body else get_api(model).build_url(model)
    lines = [f"POST {url}"]
    lines += [f"{name}: {value}" for name, value in model.headers.items()]
    return "\n".join([*lines, "", body])
