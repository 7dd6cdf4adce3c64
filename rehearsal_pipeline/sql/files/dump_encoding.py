"""Read a dump in the encoding that it declares, as psql would."""

import codecs
import io
import re
from pathlib import Path

from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.files import decode
from rehearsal_pipeline.sql import script

_DECLARATION = (
    r"(?i)(?:set\s+(?:session\s+)?client_encoding\s*(?:=|to\s)|set\s+names\s|\\encoding\s)"
    r"\s*['\"]?([\w-]+)"
)
# PostgreSQL's names, as it compares them, and Python's. It has none for EUC_TW or MULE_INTERNAL.
_CODECS = {
    "utf8": "utf-8",
    "unicode": "utf-8",
    "default": "utf-8",
    "sqlascii": "utf-8",
    **{f"latin{n}": f"latin{n}" for n in range(1, 11)},
    **{f"iso8859{n}": f"iso8859-{n}" for n in (*range(1, 11), *range(13, 17))},
    **{f"win{n}": f"cp{n}" for n in (866, 874, 932, 936, 949, 950, *range(1250, 1259))},
    **{f"windows{n}": f"cp{n}" for n in (866, 874, 932, 936, 949, 950, *range(1250, 1259))},
    "koi8": "koi8-r",
    "koi8r": "koi8-r",
    "koi8u": "koi8-u",
    "euccn": "gb2312",
    "eucjp": "euc-jp",
    "eucjis2004": "euc-jis-2004",
    "euckr": "euc-kr",
    "sjis": "cp932",
    "shiftjis": "cp932",
    "shiftjis2004": "shift-jis-2004",
    "big5": "cp950",
    "gbk": "gbk",
    "gb18030": "gb18030",
    "uhc": "cp949",
    "johab": "johab",
}


def decode_dump(data: bytes, path: Path) -> str:
    """Decode by the declared encoding, unless a byte-order mark shows that it was saved again."""
    declared = [] if data.startswith(codecs.BOM_UTF8) else _declarations(data)
    if not declared:
        return decode(data, path)
    # pg_dumpall declares one for each database. The first holds for the comments before it too.
    starts = [0, *(start for start, _ in declared[1:])]
    pieces = zip(starts, [*starts[1:], len(data)], declared, strict=True)
    return "".join(_decode(data[start:end], name, path) for start, end, (_, name) in pieces)


def _declarations(data: bytes) -> list[tuple[int, str]]:
    """The offset and the encoding of each `SET client_encoding` that decoding has to follow."""
    if data.isascii() or b"\0" in data:
        return []
    if set(re.findall(_DECLARATION.encode(), data)) <= {b"UTF8"}:
        return []
    if data.decode(errors="replace").encode() == data:  # saved again as UTF-8, without a mark
        return []
    statements = script.split(data.decode("latin-1"))  # one character for each byte
    return [(s.start, found[1]) for s in statements if (found := re.match(_DECLARATION, s.text))]


def _decode(data: bytes, encoding: str, path: Path) -> str:
    key = re.sub(r"[-_]", "", encoding.lower())
    # SQL_ASCII holds any bytes at all, so no dump of it is invalid.
    errors = "replace" if key == "sqlascii" else "strict"
    try:
        return io.TextIOWrapper(io.BytesIO(data), _CODECS.get(key, "ascii"), errors).read()
    except UnicodeError as error:
        raise InvalidInput(
            f"{path} declares the encoding {encoding}, and cannot be read in it. "
            "Dump it with --encoding=UTF8."
        ) from error
