"""Small data files that declare, or unpack to, far more than a capped child has room for."""

import gzip
import io
import struct
import zipfile
import zlib

import numpy as np
import openpyxl
import polars as pl

from tests.fuzzing.mutations import zipped

MB = 1024**2
SHEET = "xl/worksheets/sheet1.xml"


def gzipped(start, block, repeats):
    """A gzip file may be several in a row, so one block's packing serves for all."""
    return gzip.compress(start) + gzip.compress(block) * repeats


def npy_header(shape):
    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream := io.BytesIO(), header)
    return stream.getvalue()


def idx_header(*shape):
    return struct.pack(f">HBB{len(shape)}I", 0, 8, len(shape), *shape)


def declaring(archive, name, size):
    """The archive, with a directory that gives this size for one member."""
    place = archive.rindex(name.encode()) - 22
    return archive[:place] + struct.pack("<I", size) + archive[place + 4 :]


def workbook(*replacements):
    book = openpyxl.Workbook()
    for row in [["a", "b", "y"], [1, 2, 3], [4, 5, 6]]:
        book.active.append(row)
    book.save(stream := io.BytesIO())
    with zipfile.ZipFile(stream) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    for old, new in replacements:
        assert old in members[SHEET]
        members[SHEET] = members[SHEET].replace(old, new)
    return zipped(members)


def far_cell(column, row):
    cell = f'<row r="{row}"><c r="{column}{row}"><v>1</v></c></row></sheetData>'
    return workbook((b"</sheetData>", cell.encode()))


def repeating_ods(rows, columns):
    content = f"""<office:document-content xmlns:office="o" xmlns:table="t"><office:body>
        <office:spreadsheet><table:table table:name="s">
        <table:table-row table:number-rows-repeated="{rows}"><table:table-cell
        table:number-columns-repeated="{columns}" office:value-type="float" office:value="1"/>
        </table:table-row></table:table></office:spreadsheet></office:body>
        </office:document-content>"""
    kind = "application/vnd.oasis.opendocument.spreadsheet"
    return zipped({"mimetype": kind, "content.xml": content, "META-INF/manifest.xml": "<m/>"})


def parquet(rows):
    frame = pl.select(pl.repeat(True, rows).alias(name) for name in "aby")
    frame.write_parquet(stream := io.BytesIO(), row_group_size=rows, statistics=False)
    return stream.getvalue()


def png(width, height):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 6, 0, 0, 0))
    return (
        b"\x89PNG\r\n\x1a\n"
        + header
        + chunk(b"IDAT", zlib.compress(bytes(99)))
        + chunk(b"IEND", b"")
    )
