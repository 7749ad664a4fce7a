"""What goes through the connection: frames, each a line of JSON followed by as many bytes as it says.

| From  | `kind`  | Holds                                                             |
|-------|---------|-------------------------------------------------------------------|
| host  | hello   | Its version, and the packages that it lacks. It follows `MARK`    |
| relay | begin   | The folder of the job's own model, if it has one                  |
| host  | ready   | Whether it still has that model                                   |
| both  | file    | A compressed piece of the file `name`, and whether it is the last |
| both  | message | A line of the worker's protocol. The job's files come before it   |
"""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import ShuffleMixerCore
from ShuffleMixerCore.runtime.files import explained_write_errors

MARK = b"ShuffleMixer is listening\n"  # it and the hello stay the same in every version
RESULTS = "[results]"  # the folder on the host into which a job writes
_PIECE_BYTES = 4 << 20


@dataclass(frozen=True)
class Frame:
    header: dict[str, Any]
    payload: bytes = b""

    @property
    def kind(self) -> str:
        return self.header["kind"]

    def write(self, stream: IO[bytes]) -> None:
        stream.write(json.dumps(self.header | {"bytes": len(self.payload)}).encode() + b"\n")
        stream.write(self.payload)
        stream.flush()


def message_frame(line: str | bytes) -> Frame:
    return Frame({"kind": "message"}, line.encode() if isinstance(line, str) else line)


def read_frame(stream: IO[bytes]) -> Frame:
    """Raises EOFError when the stream has ended, or holds something else."""
    try:
        header = json.loads(stream.readline())
        payload = stream.read(header["bytes"])
    except (ValueError, KeyError, TypeError) as error:
        raise EOFError from error
    if len(payload) < header["bytes"]:
        raise EOFError
    return Frame(header, payload)


def file_frames(content: IO[bytes], name: str) -> Iterator[Frame]:
    from isal import isal_zlib  # the hello must work without it

    while True:
        piece = content.read(_PIECE_BYTES)
        is_last = len(piece) < _PIECE_BYTES
        yield Frame({"kind": "file", "name": name, "last": is_last}, isal_zlib.compress(piece, 1))
        if is_last:
            return


def append_piece(frame: Frame, path: Path) -> None:
    from isal import isal_zlib

    with explained_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            file.write(isal_zlib.decompress(frame.payload, bufsize=_PIECE_BYTES))


def version() -> str:
    """With a digest of the code and the built-in models, since two copies of one version may differ."""
    root, digest = Path(ShuffleMixerCore.__file__).parent, hashlib.sha256()
    files = [path for kind in ("py", "json", "safetensors") for path in root.rglob(f"*.{kind}")]
    for path in sorted(files, key=lambda path: path.relative_to(root).parts):
        content = path.read_bytes()
        digest.update(content if path.suffix == ".safetensors" else content.replace(b"\r\n", b"\n"))
    return f"{ShuffleMixerCore.__version__} ({digest.hexdigest()[:8]})"
