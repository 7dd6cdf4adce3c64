"""Get the SQL out of a source: plain, gzipped, one of pg_dump's archives, or standard input."""

import gzip
import io
import re
import subprocess
import sys
import tempfile
import threading
import zlib
from functools import cache
from pathlib import Path

from rehearsal_pipeline.model.errors import EnvironmentFailure, IncompleteDump, InvalidInput
from rehearsal_pipeline.model.files import KIB, MIB, read_bytes
from rehearsal_pipeline.programs import postgresql

MAX_DUMP_BYTES = 512 * MIB
RESTORE_SECONDS = 600
PIPED = Path("standard input")

_ARCHIVE = b"PGDMP"
_CONTENTS = "toc.dat"
_TAR_BLOCK = 512
_COMPRESSION, _GZIP = 11, 1  # the byte that names the method, from version 16 on
_OTHER_PACKINGS = {
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x04\x22\x4d\x18": "lz4",
    b"\xfd7zXZ": "xz",
    b"BZh": "bzip2",
    b"PK\x03\x04": "zip",
}


def sql_in(path: Path) -> bytes:
    """As plain pg_dump would have written it, in the dump's own encoding."""
    if path is not PIPED and path.is_dir():
        return _of_folder(path)
    data = _standard_input() if path is PIPED else read_bytes(path, MAX_DUMP_BYTES)
    if data.startswith(b"\x1f\x8b"):
        data = _gunzipped(data, path)
    if data.startswith(_ARCHIVE):
        return _restored(path, data[:KIB], ["--format=custom"], data)
    if data[257:263] in (b"ustar\0", b"ustar "):
        contents = data[_TAR_BLOCK : _TAR_BLOCK + KIB]
        if not data.startswith(f"{_CONTENTS}\0".encode()):
            raise InvalidInput(f"{path} is a tar file that pg_dump did not write. Unpack it.")
        return _restored(path, contents, ["--format=tar"], data)
    for start, packing in _OTHER_PACKINGS.items():
        if data.startswith(start):
            raise InvalidInput(
                f"{path} is compressed with {packing}. Unpack it, or pipe it to `--source -`."
            )
    return data


@cache  # a check may gather its evidence more than once
def _standard_input() -> bytes:
    if sys.stdin is None or sys.stdin.isatty():
        raise InvalidInput("The source `-` is standard input, and nothing is piped to it.")
    return _within_limit(sys.stdin.buffer.read(MAX_DUMP_BYTES + 1), PIPED)


def _within_limit(sql: bytes, path: Path) -> bytes:
    if len(sql) > MAX_DUMP_BYTES:
        raise InvalidInput(
            f"{path} holds more than the limit of {MAX_DUMP_BYTES // MIB:,} MiB of SQL. "
            "Leave the rows out, with --schema-only for pg_dump or pg_restore."
        )
    return sql


def _gunzipped(data: bytes, path: Path) -> bytes:
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as file:
            return _within_limit(file.read(MAX_DUMP_BYTES + 1), path)
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise IncompleteDump(f"{path} is a gzip file that is cut short or damaged.") from None


def _of_folder(folder: Path) -> bytes:
    if not (folder / _CONTENTS).is_file():
        raise InvalidInput(
            f"{folder} is a folder without {_CONTENTS}, so it is no finished dump in pg_dump's "
            "directory format. Give each SQL file as a --source."
        )
    contents = read_bytes(folder / _CONTENTS, MAX_DUMP_BYTES)[:KIB]
    return _restored(folder, contents, ["--format=directory", str(folder.absolute())], b"")


def _written_by(header: bytes) -> int:
    """The major version of the pg_dump that wrote it. An older pg_restore cannot read it."""
    # The header ends with the server's version and pg_dump's, each after its length in 4 bytes.
    versions = re.search(rb"\0\0\0\d+[.a-z][ -~]*\0.\0\0\0(\d+)[.a-z]", header, re.DOTALL)
    return int(versions[1]) if versions else 0


def _restored(path: Path, header: bytes, arguments: list[str], archive: bytes) -> bytes:
    """Without a database's name, pg_restore connects to nothing and only prints."""
    major = _written_by(header)
    if not (header.startswith(_ARCHIVE) and major):
        raise IncompleteDump(
            f"{path} is an archive of pg_dump that is cut short or damaged. Dump it again with "
            "--file, since a shell may change the bytes that it redirects."
        )
    if major == 16 and header[_COMPRESSION] > _GZIP:  # conda-forge's 16 lacks lz4 and zstd
        major = 17
    supported = postgresql.SUPPORTED
    is_supported = major >= supported[0]
    programs = postgresql.nearest(
        min(major, supported[-1]) if is_supported else postgresql.default_major()
    )
    # --create gives the database's locale and settings, which every archive holds.
    command = [str(programs.bin / "pg_restore"), "--create", "--file=-", *arguments]
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as errors:
        given.write(archive)
        given.seek(0)
        with subprocess.Popen(command, stdin=given, stdout=subprocess.PIPE, stderr=errors) as run:
            assert run.stdout
            clock = threading.Timer(RESTORE_SECONDS, run.kill)
            clock.start()
            try:
                sql = _within_limit(run.stdout.read(MAX_DUMP_BYTES + 1), path)
                run.wait()
            finally:
                clock.cancel()
                run.kill()
        errors.seek(0)
        said = errors.read(KIB).decode(errors="replace").partition("\n")[0]
    if run.returncode < 0:
        raise EnvironmentFailure(
            f"pg_restore crashed on {path}, or took more than {RESTORE_SECONDS} s."
        )
    if run.returncode:
        cause = said.removeprefix("pg_restore: ").removeprefix("error: ")
        raise IncompleteDump(f"pg_restore {programs.major} cannot read {path}: {cause}.")
    return sql
