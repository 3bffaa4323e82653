"""A CSV reader that accepts long fields, without changing `csv.field_size_limit` for the process.

The limit is state of the `_csv` extension module, so a second instance of that module has its own.
"""

import csv
from collections.abc import Callable
from importlib.util import find_spec, module_from_spec
from typing import TYPE_CHECKING, Any

from tui_eval.formats.text import MEGABYTE

if TYPE_CHECKING:
    from _csv import Reader

MAX_FIELD_CHARACTERS = 64 * MEGABYTE


def _load_private_csv_module() -> Any:
    spec = find_spec("_csv")
    assert spec and spec.loader
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(MAX_FIELD_CHARACTERS)
    return module


_module = _load_private_csv_module()
# These take the place of `csv.reader` and `csv.Error`.
create_csv_reader: Callable[..., "Reader"] = _module.reader
CsvError: type[csv.Error] = _module.Error
