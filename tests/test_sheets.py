import csv

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from surefoot.errors import SurefootError
from surefoot.sheets import write_sheet
from surefoot.sheets.headers import Layout
from surefoot.sheets.reading import read_sheet

LAYOUT = Layout(("state", "reward"))


def states(sheet):
    return [sheet["state"].text(index) for index in range(len(sheet["state"].rows))]


def rewards(sheet):
    sheet.require_no_spill([sheet["state"], sheet["reward"]])
    return sheet.numbers([sheet["reward"]])[0].tolist()


@pytest.fixture
def read(tmp_path):
    def read_text(text, encoding="utf-8", columns=None):
        (tmp_path / "sheet.csv").write_bytes(text.encode(encoding))
        return read_sheet(tmp_path / "sheet.csv", LAYOUT.choosing(columns))

    return read_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    ("text", "row"),
    [
        ("state,reward\ncafé,0.5\n", 2),
        ("State;Rewards;\r\ncafé;0,5;\r\n;;\r\n", 2),
        ("Prices, 2024\n\nR\tSTATE\n# checked\n50%\t café \n", 5),
        ('state,Reward\r"café","0,5"\rstate,Reward\r', 2),
        ("```\nstate | reward\ncafé | 1/2\n```", 3),
    ],
)
def test_saved_and_typed_forms_read_alike(read, text, row, encoding):
    sheet = read(text, encoding)
    assert (states(sheet), rewards(sheet), sheet["state"].rows.tolist()) == (["café"], [0.5], [row])


@pytest.mark.parametrize("name", ["склад", "倉庫", "🙂", "Ärger", "NA", "#1"])
def test_names_are_kept_as_written(read, name):
    assert states(read(f"state,reward\n{name},1\n")) == [name]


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
    assert rewards(read("state;reward\n" + "".join(f"a;{cell}\n" for cell in cells))) == numbers


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("state;reward\na;1\nb;1.234\n", "row 3.*could mean 1.234 or 1234"),
        ("state,reward\na,0,5\n", "row 2.*more cells"),
        ("state,reward\n\na,nan\n", "row 3.*'nan' is not a finite number"),
        ("state,reward\na,1/0\n", "row 2.*not a finite number"),
        ("state,reward\na,-\n", "row 2.*not a finite number"),
        ("state,reward\na\n", "row 2.*reward cell is empty"),
        ("title\nstate,cost\na,1\n", "row 2.*no column for reward"),
        ("state,reward,Reward\na,1,2\n", "row 1.*two columns"),
        ("state,reward\n", "no rows"),
    ],
)
def test_unclear_files_name_the_row_and_cause(read, text, message):
    with pytest.raises(SurefootError, match=message):
        rewards(read(text))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("name", ["usé", "Größe", "niño", "naïve", "€5", "Øl", "œuf", "à", "½"])
def test_short_files_keep_their_letters(read, name, encoding):
    sheet = read(f"s,r\n{name},1\n", encoding)
    assert states(sheet) == [name]
    assert bool(sheet.notes) == (encoding == "cp1252")


def test_the_whole_file_decides_its_encoding(read):
    assert states(read("state,reward\n" + "plain,1\n" * 30_000 + "café,1\n", "cp1252"))[-1] == "café"


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("state,reward\na,1\n#a,5\n# b, c, d, e\nb,2\n", ["a", "b"]),
        ("state,reward\n0,1\n#7,5\n1,2\n", ["0", "1"]),
        ("state,reward,to\n#1,1,b\nb,2,#1\n", ["#1", "b"]),
        ("# state reward\na 1\nb 2\n", ["a", "b"]),
        ("state,Reward (€)\n-,[€]\na,1\nb,2\nTotal,3\n,\n", ["a", "b", "Total"]),
        ("state,reward,action\na,1,go\nb,2,go\nTotal,3,\n", ["a", "b"]),
        ('state,reward,note\na,1,"two\nlines"\nb,2,5" pipe\n', ["a", "b"]),
        ("state,reward,visits\na,1,200\nb,2,31\n", ["a", "b"]),
    ],
)
def test_only_data_rows_are_read(read, text, found):
    sheet = read(text)
    assert states(sheet) == found
    assert rewards(sheet)[:2] == [1, 2]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('a,1,\nb,2,"as is\nc,3,\n', "row 3: a quotation mark is left open"),
        ('a,1,"as is\nb,2,\nc,3,"so\nd,4,\n', "row 2: a quotation mark is left open"),
        ('a,1,"as is\n' + "b,2,\n" * 40_000, "row 2: a quotation mark is left open"),
        ("a,900,\nb,1,200\n", "row 3: 1,200 may be one number"),
        ("a,900,fine\nb,$1,200.50,\n", "row 3: .1,200.50 may be one number"),
        ("a,9,fine\nb,1,5\n", "row 3: 1,5 may be one number"),
        ("a,1,\n#c,5,\n", "row 3: '#c' may be a label or begin a comment"),
    ],
    ids=range(7),
)
def test_damaged_rows_are_refused(read, body, message):
    with pytest.raises(SurefootError, match=message):
        rewards(read("state,reward,extra\n" + body))


def test_a_column_that_is_ignored_may_hold_anything(read):
    assert rewards(read("state,reward,note\na,1,200\n", columns={"ignore": "note"})) == [1]


def test_quotes_and_uneven_rows_change_nothing(read):
    """Such files take another parser than plain ones."""
    generator = np.random.default_rng(0)
    for _ in range(30):
        separator = generator.choice(list(",;\t|"))
        cells = generator.choice(["a", " b ", "", "é f", "0.5", "NA", '"g,;|h"', '""'], (6, 3)).tolist()
        titles = ["title", ""] if generator.random() < 0.3 else []
        lines = [*titles, separator.join(["state", "reward", "x"]), "", *map(separator.join, cells), ""]
        plain = generator.choice(["\n", "\r\n", "\r"]).join(lines)
        readings = [
            [(column.cells.to_pylist(), column.rows.tolist()) for column in read(text).columns]
            for text in (plain, plain.replace("state", '"state"'), plain + "# the end")
        ]
        assert readings[0] == readings[1] == readings[2]


def test_columns_maps_any_header(read):
    sheet = read("État;reward;Marge nette\na;1;2\n", columns={"observation": "état", "reward": "Marge nette"})
    assert (states(sheet), rewards(sheet)) == (["a"], [2])
    assert sheet.unused([sheet["state"], sheet["reward"]]) == ("reward",)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (None, "no column for reward. It has state, profit. .*--column reward=HEADER"),
        ({"profit": "reward"}, "role comes first"),
        ({"reward": "proft"}, "no column for 'proft'"),
        ({"reward": ["profit", "state"]}, "needs one column"),
        (["profit"], "must map roles to headers"),
    ],
)
def test_mistakes_in_columns_are_named(read, columns, message):
    with pytest.raises(SurefootError, match=message):
        read("state,profit\na,1\n", columns=columns)


def test_workbooks_parquet_and_frames_read_alike(tmp_path):
    frame = pd.DataFrame({"State": ["usé", None, "7"], "reward": [1.234, None, -2], "seen": [{"a": 1}, None, None]})
    frame.to_excel(tmp_path / "sheet.xlsx", startrow=2, startcol=1, index=False)
    frame.to_parquet(tmp_path / "sheet.parquet")
    mixed = frame.assign(State=["usé", None, 7], reward=["1.234", None, -2])
    frames = (frame, mixed, frame.set_index("State"), frame.astype({"State": "category"}), pa.table(frame))
    for source in (tmp_path / "sheet.xlsx", tmp_path / "sheet.parquet", *frames):
        sheet = read_sheet(source, LAYOUT)
        assert (states(sheet), rewards(sheet)) == (["usé", "7"], [1.234, -2])


def test_a_cell_merged_down_counts_in_each_row(tmp_path):
    frame = pd.DataFrame({"state": ["a", "a", "b"], "action": [0, 1, 0], "reward": 1})
    frame.set_index(["state", "action"]).to_excel(tmp_path / "merged.xlsx")
    assert states(read_sheet(tmp_path / "merged.xlsx", LAYOUT)) == ["a", "a", "b"]


def test_a_workbook_gives_its_one_table(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    table = book.create_sheet("May")
    for row in (["state", "reward"], ["a", 1], ["b", "=1+1"]):
        table.append(row)
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(SurefootError, match="row 3: the reward cell is empty"):  # the formula is not run
        rewards(read_sheet(tmp_path / "book.xlsx", LAYOUT))
    book.copy_worksheet(table).title = "June"
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(SurefootError, match="several worksheets: May, June"):
        read_sheet(tmp_path / "book.xlsx", LAYOUT)


@pytest.mark.parametrize(
    ("data", "message"),
    [(b"PK\x03\x04cut", "as a workbook"), (b"PAR1cut", "as Parquet"), (bytes(range(256)), "CSV UTF-8"), (b"", "empty")],
    ids=range(4),
)
def test_damaged_files_are_refused(tmp_path, data, message):
    (tmp_path / "file").write_bytes(data)
    with pytest.raises(SurefootError, match=message):
        read_sheet(tmp_path / "file", LAYOUT)


def test_missing_paths_are_the_users_to_fix(tmp_path):
    with pytest.raises(SurefootError, match="Cannot read"):
        read_sheet(tmp_path / "absent.csv", LAYOUT)
    with pytest.raises(SurefootError, match="Cannot write"):
        write_sheet(tmp_path / "absent" / "out.csv", ("state",), [])


def test_written_text_is_never_a_formula(tmp_path):
    write_sheet(tmp_path / "out.csv", ["a"], [["=1+1", "+x", "-x", "@x", " =1", "a;=1", "-3", -2.5, "a-b"]])
    written = list(csv.reader((tmp_path / "out.csv").read_text().splitlines()))[1]
    assert written == ["'=1+1", "'+x", "'-x", "'@x", "' =1", "a;'=1", "-3", "-2.5", "a-b"]
