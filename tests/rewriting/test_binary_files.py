"""Rewriting Parquet files and workbooks."""

import datetime
import gzip
import json
import re
import zipfile
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from openpyxl.chart import BarChart, Reference
from openpyxl.styles import Font
from shouting import Shouting

import emb2emb_fast as ef


def shout(source, output=None, **options):
    ef.rewrite_file(Shouting(), source, output or source, **options)
    return output or source


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def parts(path):
    with zipfile.ZipFile(path) as package:
        return {name: package.read(name) for name in package.namelist()}


def repack(path, contents):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as package:
        for name, content in contents.items():
            package.writestr(name, content)


def cells(path):
    return list(openpyxl.load_workbook(path, read_only=True).worksheets[0].values)


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.dictionary(pa.int32(), pa.string())], ids=str)
def test_parquet_keeps_its_types_metadata_and_codec(tmp_path, kind):
    columns = {
        "when": pa.array([1, None, 1_700_000_000_123_456_789] * 900, pa.timestamp("ns", "UTC")),
        "text": pa.array(["cold", None, ""] * 900, kind),
        "price": [Decimal("1.10"), None, Decimal("2.00")] * 900,
        "image": [{"bytes": b"\0\xff", "tags": ["a"]}, None, {"bytes": b"", "tags": []}] * 900,
    }
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table(columns, metadata={"owner": "me"}), path, compression="zstd", row_group_size=1100)
    before, after = pq.read_table(path), pq.read_table(shout(path))
    assert after.schema.equals(before.schema, check_metadata=True)
    assert after.drop_columns("text").equals(before.drop_columns("text"))
    assert after["text"].to_pylist() == ["COLD", None, ""] * 900
    assert pq.read_metadata(path).row_group(0).column(0).compression == "ZSTD"


@pytest.mark.parametrize(
    "when", [pa.array([datetime.datetime(9999, 12, 31)]), pa.array([1_000_000_001], pa.timestamp("ns"))]
)
def test_sparks_timestamps_survive(tmp_path, when):
    path = tmp_path / "a.parquet"
    pq.write_table(
        pa.table({"text": ["a"], "when": when}), path, use_deprecated_int96_timestamps=True, store_schema=False
    )
    assert pq.read_table(shout(path))["when"].chunk(0).equals(when)


def test_new_columns_in_parquet_and_through_gzip(tmp_path):
    pq.write_table(pa.table({"text": ["a", None]}), tmp_path / "a.parquet")
    zipped = shout(tmp_path / "a.parquet", tmp_path / "b.parquet.gz", into="new")
    assert pq.read_table(pa.BufferReader(gzip.decompress(zipped.read_bytes()))).to_pydict() == {
        "text": ["a", None],
        "new": ["A", None],
        "new_success": [True, None],
        "new_confidence": [0.75, None],
    }
    assert ef.read_texts(zipped, "new") == ["A", ""]


def test_a_new_parquet_file_takes_the_type_that_holds_a_whole_column(tmp_path):
    rows = [{"text": "a", "count": 1, "score": 1, "id": 2**60, "huge": 1, "mixed": 1}] * 2000
    rows += [{"text": "b", "score": 0.5, "id": 0.5, "huge": 2**70, "mixed": "x", "late": True}]
    (tmp_path / "a.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    found = pq.read_table(shout(tmp_path / "a.jsonl", tmp_path / "b.parquet")).to_pylist()
    assert found[-2:] == [
        {"text": "A", "count": 1, "score": 1.0, "id": str(2**60), "huge": "1", "mixed": "1", "late": None},
        {"text": "B", "count": None, "score": 0.5, "id": "0.5", "huge": str(2**70), "mixed": "x", "late": True},
    ]


def test_parquet_as_json(tmp_path):
    values = {"text": "a", "price": Decimal("1.10"), "day": datetime.date(2021, 3, 4), "x": float("nan"), "l": [1]}
    pq.write_table(pa.Table.from_pylist([values]), tmp_path / "a.parquet")
    assert shout(tmp_path / "a.parquet", tmp_path / "b.jsonl").read_text() == (
        '{"text": "A", "price": 1.10, "day": "2021-03-04", "x": null, "l": [1]}\n'
    )


@pytest.mark.parametrize(
    ("columns", "message"), [({"text": [1]}, "holds int64"), ({"text": ["a"], "image": [b"x"]}, "raw bytes")]
)
def test_what_parquet_alone_holds_is_named(tmp_path, columns, message):
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    with pytest.raises(ef.InputError, match=message):
        shout(tmp_path / "a.parquet", tmp_path / "b.csv")


def test_a_workbook_changes_in_its_text_cells_alone(tmp_path):
    rows = [
        ["Reviews"],
        [],
        ["id", "text", "sum"],
        [0.5, "cold", "=A4*2"],
        [],
        [2, 45],
        [3, "#N/A"],
        [4, " two\nlines"],
    ]
    book = openpyxl.load_workbook(path := workbook(tmp_path / "a.xlsx", notes=[["keep me"]], data=rows))
    book["data"]["B4"].font = Font(bold=True)
    book["data"].add_chart(chart := BarChart(), "E1")
    chart.add_data(Reference(book["data"], 1, 4, 1, 8))
    book.save(path)
    before, sheet = parts(path), "xl/worksheets/sheet2.xml"
    before[sheet] = before[sheet].replace(b">0.5<", b">0.30000000000000004<")
    before[sheet] = re.sub(rb"</f><v ?/>|</f><v></v>", b"</f><v>0.6</v>", before[sheet])
    repack(path, before)

    after = parts(shout(path))
    assert [name for name in before if before[name] != after[name]] == [sheet]
    data = openpyxl.load_workbook(path, data_only=True)["data"]
    assert [cell.value for cell in data[4]] == [0.30000000000000004, "COLD", 0.6]
    assert [cell.value for cell in data["B"][4:]] == [None, 45, "#N/A", " TWO\nLINES"]
    assert data["B4"].font.bold
    assert b"A4*2" in after[sheet]


def test_shared_strings_as_excel_writes_them(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["text", "cold", "a_x0020_b\r"])
        sheet.write_rich_string("A4", "so ", book.add_format({"bold": True}), "sad")
        sheet.write_column("B1", ["note", "cold"])
    assert ef.read_texts(path) == ["cold", "a_x0020_b\r", "so sad"]
    assert ef.read_texts(shout(path)) == ["COLD", "A_X0020_B\r", "SO SAD"]
    assert ef.read_texts(path, "note") == ["cold", "", ""]


def test_new_columns_in_a_workbook_go_past_every_cell(tmp_path):
    path = workbook(tmp_path / "a.xlsx", data=[["id", "text"], [1, "a", "a note"], [2]])
    assert cells(shout(path, into="new")) == [
        ("id", "text", None, "new", "new_success", "new_confidence"),
        (1, "a", "a note", "A", True, 0.75),
        (2,),
    ]
    assert ef.read_texts(path, "new") == ["A", ""]


def test_text_stays_text_in_a_sheet(tmp_path):
    row = {"text": "=a1", "by": "#N/A", "id": 2**60, "x": 0.1 + 0.2, "ok": True}
    (tmp_path / "a.jsonl").write_text(json.dumps(row))
    path = shout(tmp_path / "a.jsonl", tmp_path / "b.xlsx")
    ef.rewrite_file(Shouting(lambda text: text + "+1"), path, path)
    assert [(cell.value, cell.data_type) for cell in openpyxl.load_workbook(path).active[2]] == [
        ("=A1+1", "s"),
        ("#N/A", "s"),
        (str(2**60), "s"),
        (0.1 + 0.2, "n"),
        (True, "b"),
    ]


def test_characters_that_xml_lacks_go_through_a_sheet(tmp_path):
    ef.rewrite_file(Shouting(str), texts := ["a\x0bb\r\n", "_x000D_ "], tmp_path / "a.xlsx")
    assert ef.read_texts(tmp_path / "a.xlsx") == texts


def test_a_cell_too_long_for_a_sheet_is_not_cut(tmp_path):
    with pytest.raises(ef.InputError, match=r"row 2 .* 32,767"):
        shout(["x" * 40_000], tmp_path / "a.xlsx")
    assert not list(tmp_path.iterdir())


def test_a_formula_is_not_overwritten(tmp_path):
    contents = parts(path := workbook(tmp_path / "a.xlsx", data=[["text"], ["cold"]]))
    sheet = "xl/worksheets/sheet1.xml"
    contents[sheet] = re.sub(rb'<c r="A2".*?</c>', b'<c r="A2" t="str"><f>B2</f><v>cold</v></c>', contents[sheet])
    repack(path, contents)
    with pytest.raises(ef.InputError, match=r"row 2 .* formula.* --into"):
        shout(path)
    assert ef.read_texts(shout(path, into="new"), "new") == ["COLD"]


def test_two_sheets_of_texts_need_a_choice(tmp_path):
    path = workbook(tmp_path / "a.xlsx", train=[["text"], ["a"]], test=[["text"], ["b"]])
    with pytest.raises(ef.InputError, match="choose from 'train', 'test' with --sheet"):
        ef.read_texts(path)
    shout(path, sheet="Test")
    assert [ef.read_texts(path, sheet=name) for name in ("train", "test")] == [["a"], ["B"]]


def test_a_zip_bomb_is_refused_unopened(tmp_path, monkeypatch):
    path = workbook(tmp_path / "a.xlsx", data=[["text"], ["a"]])
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as package, package.open("x", "w") as part:
        part.writelines([bytes(10**6)] * 101)
    monkeypatch.delattr(zipfile.ZipFile, "open")
    with pytest.raises(ef.InputError, match="more than 100 MB"):
        ef.read_texts(path)


def test_a_row_past_the_end_of_a_sheet_is_refused(tmp_path):
    contents = parts(path := workbook(tmp_path / "a.xlsx", data=[["text"], ["a"]]))
    sheet = "xl/worksheets/sheet1.xml"
    repack(path, contents | {sheet: contents[sheet].replace(b'<row r="2"', b'<row r="999999999"')})
    with pytest.raises(ef.InputError, match="more than 1,048,576 rows"):
        ef.read_texts(path)
