"""What ITK does not tell of a NRRD or MetaImage header: its units, and where and how long its data is."""

import glob
import re
import zlib
from dataclasses import dataclass
from pathlib import Path

_MAX_LINE_BYTES = 1 << 20
_CHUNK = 1 << 16  # zlib unpacks this to 64 MB at most


@dataclass(frozen=True)
class TextHeader:
    """`fields` has lower-case names. `end` is the offset of the first byte after the header."""

    path: Path
    fields: dict[str, str]
    end: int

    @classmethod
    def of(cls, path: Path) -> "TextHeader":
        is_nrrd, fields = path.suffix.lower() in (".nrrd", ".nhdr"), {}
        with path.open("rb") as file:
            while "elementdatafile" not in fields and (line := file.readline(_MAX_LINE_BYTES)):
                text = line.decode(errors="surrogateescape").strip()
                if is_nrrd and not text:
                    break
                name, _, value = text.partition(": " if is_nrrd else "=")
                fields[name.strip().lower()] = value.strip()
            return cls(path, fields, file.tell())

    def data_file(self) -> Path:
        name = self._first("data file", "datafile", "elementdatafile")
        return self.path if name.upper() in ("", "LOCAL") else self.path.parent / name

    def data_files(self) -> list[Path]:
        """A detached header may also list a file per slice, or number them by a pattern such as `s%03d`."""
        name = self._first("data file", "datafile", "elementdatafile")
        if name.upper().split()[:1] == ["LIST"]:
            lines = self.path.read_text("utf-8", "surrogateescape").partition(name)[2].splitlines()
            return [self.path.parent / line.strip() for line in lines if line.strip()]
        if numbered := re.match(r"([^%]*)%\d*d(\S*)", name):
            start = self.path.parent / f"{numbered[1]}0"
            pattern = f"{glob.escape(start.name[:-1])}[0-9]*{glob.escape(numbered[2])}"
            return sorted(start.parent.glob(pattern))
        return [self.data_file()]

    def stored_bytes(self, enough: int) -> int | None:
        """The unpacked length of the data, counted to about `enough`. None for the rare other layouts."""
        encoding, data = self.fields.get("encoding", "raw"), self.data_file()
        skips = self._first("byte skip", "byteskip", "line skip", "lineskip", "headersize") not in ("", "0")
        as_text = self.fields.get("binarydata", "").lower() == "false"
        if skips or as_text or encoding not in ("raw", "gz", "gzip") or re.search("^LIST|%", data.name):
            return None
        start = self.end if data == self.path else 0
        if encoding == "raw" and self.fields.get("compresseddata", "").lower() != "true":
            return data.stat().st_size - start
        return _unpacked_length(data, start, enough)

    def _first(self, *names: str) -> str:
        return next((self.fields[name] for name in names if name in self.fields), "")


def _unpacked_length(path: Path, start: int, enough: int) -> int:
    either_wrapper = zlib.MAX_WBITS | 32
    length, stream, pending = 0, zlib.decompressobj(either_wrapper), b""
    with path.open("rb") as file:
        file.seek(start)
        while length <= enough and (pending := pending or file.read(_CHUNK)):
            if stream.eof:
                if not pending.startswith(b"\x1f"):  # parallel gzip writes several members
                    break
                stream = zlib.decompressobj(either_wrapper)
            length += len(stream.decompress(pending))
            pending = stream.unused_data
    if length <= enough and not stream.eof:
        raise EOFError(path)
    return length
