"""The option `--names`."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from surefoot.errors import SurefootError

_EXAMPLE = '{"observations": ["stock"], "actions": ["order"], "total": "cost a day", "unit": "EUR"}'

Names = Annotated[
    str | None,
    Option(
        "--names",
        metavar="JSON",
        help="What people call the observations, the actions and the return: a JSON object, or a file that holds one.",
    ),
]


def typed_names(text: str | None) -> Any:
    if text is None:
        return None
    try:
        return json.loads(text if text.lstrip().startswith("{") else Path(text).expanduser().read_bytes())
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise SurefootError(
            f"--names takes JSON such as '{_EXAMPLE}', or a file of it; got {text!r}: {cause}."
        ) from None
