"""The one way in for tables and logs."""

import os
from pathlib import Path
from typing import Any

from surefoot.errors import SurefootError
from surefoot.sheets.csv_files import read_csv
from surefoot.sheets.frames import is_frame, read_frame, read_parquet
from surefoot.sheets.headers import Layout
from surefoot.sheets.sheet import Sheet
from surefoot.sheets.workbooks import read_workbook

_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_sheet(given: Any, layout: Layout) -> Sheet:
    """From a DataFrame, or the path of a CSV file, a workbook or a Parquet file, whatever its name ends in."""
    if is_frame(given):
        return read_frame(given, layout)
    if not isinstance(given, str | os.PathLike):
        raise SurefootError(
            f"Expected a DataFrame, or the path of a CSV, xlsx or Parquet file; got {type(given).__name__}."
        )
    source = str(os.fspath(given))
    try:
        data = Path(source).expanduser().read_bytes()
    except OSError as error:
        raise SurefootError(f"Cannot read {source}: {error.strerror}.") from None
    if data.startswith(_WORKBOOK_SIGNATURES):
        return read_workbook(source, data, layout)
    if data.startswith(b"PAR1"):
        return read_parquet(source, data, layout)
    return read_csv(source, data, layout)
