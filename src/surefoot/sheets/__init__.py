"""Tables and logs as people save them. `reading.read_sheet` is the one way in, and is slow to import."""

from typing import Any

from surefoot.sheets.writing import sheet_bytes, write_sheet

__all__ = ["is_frame", "sheet_bytes", "write_sheet"]


def is_frame(given: Any) -> bool:
    """Whether it is a DataFrame of pandas, or a table that speaks Arrow, as those of Polars do."""
    return hasattr(given, "columns") and (hasattr(given, "iloc") or hasattr(given, "__arrow_c_stream__"))
