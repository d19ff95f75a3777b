"""Tables and logs as people save them. `reading.read_sheet` is the one way in, and is slow to import."""

from surefoot.sheets.writing import sheet_bytes, write_sheet

__all__ = ["sheet_bytes", "write_sheet"]
