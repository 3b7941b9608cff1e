"""Synthetic files of the kinds that share a logdir with traces: data sets and checkpoints."""

from pathlib import Path

_FILES_PER_FOLDER = 1000
_BODY = bytes(range(256))
_IMAGE = ("data", "jpg", b"\xff\xd8\xff\xe0\x00\x10JFIF\x00" + _BODY)
_ARRAY = ("data", "npy", b"\x93NUMPY\x01\x00" + _BODY)
_CAPTION = ("data", "txt", b"A photograph of a cat on a windowsill.\n")
_LABEL = ("data", "json", b'{"label": 3, "boxes": [[12, 40, 200, 180]]}\n')
_SHARD = ("checkpoints", "pt", b"PK\x03\x04" + _BODY)
_MIX = [*[_IMAGE] * 4, *[_ARRAY] * 2, _CAPTION, _LABEL, *[_SHARD] * 2]


def write_unrelated(directory: Path, count: int) -> None:
    for number in range(count):
        top, extension, content = _MIX[number % len(_MIX)]
        folder = directory / top / f"{number // _FILES_PER_FOLDER:03}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{number:06}.{extension}").write_bytes(content)
