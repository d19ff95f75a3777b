import csv

import pytest

from surefoot.errors import SurefootError
from surefoot.sheets import read_sheet, write_sheet


@pytest.fixture
def read(tmp_path):
    def read_text(text, encoding="utf-8"):
        (tmp_path / "sheet.csv").write_bytes(text.encode(encoding))
        return read_sheet(tmp_path / "sheet.csv", ("item", "unit_cost"), {"unit_cost": ("price",)})

    return read_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize(
    ("text", "row"),
    [
        ("item,unit_cost\ncafé,0.5\n", 2),
        ("Item;Unit Cost;\r\ncafé;0,5;\r\n;;\r\n", 2),
        ("Prices, 2024\n\nPRICE\tITEM\n# checked\n50%\t café \n", 5),
        ('item,UnitCost\r"café","0,5"\ritem,UnitCost\r', 2),
        ("```\nitem | price\ncafé | 1/2\n```", 3),
    ],
)
def test_saved_and_typed_forms_read_alike(read, text, row, encoding):
    sheet = read(text, encoding)
    assert (sheet.texts("item"), sheet.numbers("unit_cost")[0].tolist(), sheet.rows) == (["café"], [0.5], [row])


@pytest.mark.parametrize("name", ["склад", "倉庫", "🙂", "Ärger", "NA", "#1"])
def test_names_are_kept_as_written(read, name):
    assert read(f"item,price\n{name},1\n").texts("item") == [name]


def test_other_columns_are_kept_in_order(read):
    assert list(read("Obs 1,item,price,Obs 2\n1,a,2,3\n").columns) == ["obs_1", "item", "unit_cost", "obs_2"]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1.234", "0,5"], [1234, 0.5]),
        (["1.234", "0.5"], [1.234, 0.5]),
        (["1,234", "0,125"], [1.234, 0.125]),
        (["$1,234.50", "(2)", "−3", "4-", "1e-3", "０．５"], [1234.5, -2, -3, -4, 0.001, 0.5]),
        (["1 234,5 €", "1.234.567"], [1234.5, 1234567]),
    ],
)
def test_number_formats(read, cells, numbers):
    assert read("item;price\n" + "".join(f"a;{cell}\n" for cell in cells)).numbers("unit_cost")[0].tolist() == numbers


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("item;price\na;1\nb;1.234\n", "row 3.*could mean 1.234 or 1234"),
        ("item,price\na,0,5\n", "row 2.*more cells"),
        ("item,price\n\na,nan\n", "row 3.*'nan' is not a finite number"),
        ("item,price\na,1/0\n", "row 2.*not a finite number"),
        ("item,price\na,-\n", "row 2.*not a finite number"),
        ("item,price\na\n", "row 2.*unit_cost cell is empty"),
        ("title\nitem,cost\na,1\n", "row 2.*no column for unit_cost"),
        ("item,price,unit cost\na,1,2\n", "row 1.*two columns"),
        ("item,price\n", "no rows"),
    ],
)
def test_unclear_files_name_the_row_and_cause(read, text, message):
    with pytest.raises(SurefootError, match=message):
        read(text).numbers("unit_cost")


@pytest.mark.parametrize(("encoding", "row"), [("cp1252", 3), ("utf-16", 1)])
def test_other_encodings_are_refused_rather_than_guessed(read, encoding, row):
    with pytest.raises(SurefootError, match=f"row {row}.*CSV UTF-8"):
        read("item,price\ntea,1\ncafé,2\n", encoding)


def test_missing_paths_are_the_users_to_fix(tmp_path):
    with pytest.raises(SurefootError, match="Cannot read"):
        read_sheet(tmp_path / "absent.csv", ("item",))
    with pytest.raises(SurefootError, match="Cannot write"):
        write_sheet(tmp_path / "absent" / "out.csv", ("item",), [])


def test_written_text_is_never_a_formula(tmp_path):
    write_sheet(tmp_path / "out.csv", ["a"], [["=1+1", "+x", "-x", "@x", " =1", "a;=1", "-3", -2.5, "a-b"]])
    written = list(csv.reader((tmp_path / "out.csv").read_text().splitlines()))[1]
    assert written == ["'=1+1", "'+x", "'-x", "'@x", "' =1", "a;'=1", "-3", "-2.5", "a-b"]
