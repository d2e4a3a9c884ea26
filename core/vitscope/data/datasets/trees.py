"""A folder and a zip, both as a list of files that can be opened in place."""

import io
import struct
import threading
import zipfile
from pathlib import Path
from typing import IO

from vitscope.data import folders
from vitscope.data.datasets.dataset import Store
from vitscope.data.images import open_file
from vitscope.data.text import decode_text
from vitscope.errors import DatasetError, ImageError
from vitscope.progress import Work

MAX_UNPACKED_RATIO = 200
MAX_MEMBER_BYTES = 2 * 10**9
_OTHERS = (".csv", ".tsv", ".txt", ".parquet", ".mat")
_UTF8_FLAG, _ENCRYPTED_FLAG = 0x800, 0x1


class Tree(Store):
    def __init__(self, location: Path, names: list[str]) -> None:
        """`names` are relative, with forward slashes."""
        self.location = location
        self.images = sorted(name for name in names if not name.lower().endswith(_OTHERS))
        self.others = sorted(name for name in names if name.lower().endswith(_OTHERS))
        self.notes: list[str] = []


class FolderTree(Tree):
    def open(self, name: str) -> IO[bytes]:
        return open_file(self.location / name)

    def stamp(self, name: str) -> str:
        try:
            status = (self.location / name).stat()
        except (OSError, ValueError):
            return "missing"
        # The time of the last change of status also shows a copy that kept its date.
        return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"

    def file(self, name: str) -> Path | None:
        return self.location / name


def open_folder(root: Path) -> Work[Tree]:
    problems: dict[Path, str] = {}
    names = []
    for folder, files in (yield from folders.walk(root, problems, _OTHERS)).items():
        prefix = "".join(f"{part}/" for part in folder.relative_to(root).parts)
        names += [prefix + name for name in files]
    if root in problems:
        raise DatasetError(problems[root])
    tree = FolderTree(root, names)
    tree.notes = list(problems.values())
    return tree


class ZipTree(Tree):
    def __init__(self, path: Path) -> None:
        try:
            if _member_count(path) > folders.MAX_IMAGES:
                raise folders.too_many_images(path)
            self._archive = zipfile.ZipFile(path)
        except (zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError) as error:
            raise DatasetError(f"{path}: the zip is damaged or was not copied whole ({error}).") from error
        members = self._archive.infolist()
        unpacked, packed = sum(member.file_size for member in members), path.stat().st_size
        if unpacked > MAX_UNPACKED_RATIO * packed:
            raise DatasetError(
                f"{path}: it unpacks to {unpacked // packed:,} times its size, and the limit is {MAX_UNPACKED_RATIO}."
            )
        if any(member.flag_bits & _ENCRYPTED_FLAG for member in members):
            raise DatasetError(f"{path}: the zip has a password. Unpack it, and open the folder.")
        wanted = (*folders.IMAGE_SUFFIXES, *_OTHERS)
        self._members = {
            name: member for member in members if (name := _name_of(member)) and name.lower().endswith(wanted)
        }
        self._reading = threading.Lock()
        super().__init__(path, list(self._members))

    def open(self, name: str) -> IO[bytes]:
        if name not in self._members:
            raise FileNotFoundError
        if self._members[name].file_size > MAX_MEMBER_BYTES:
            raise ImageError(
                f"{self.location}/{name}: a file in a zip may take {MAX_MEMBER_BYTES // 10**9} GB at most."
            )
        with self._reading:
            return io.BytesIO(self._archive.read(self._members[name]))

    def stamp(self, name: str) -> str:
        member = self._members.get(name)
        return f"{member.file_size} {member.CRC}" if member else "missing"


def _member_count(path: Path) -> int:
    """From the Zip64 end record, without reading the directory. An archive that has none holds under 65,536."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 66_000))
        tail = file.read()
    start = tail.rfind(b"PK\x06\x06")
    is_record = start >= 0 and tail[start + 56 : start + 60] == b"PK\x06\x07"
    return struct.unpack_from("<Q", tail, start + 32)[0] if is_record else 0


def _name_of(member: zipfile.ZipInfo) -> str:
    """Empty for clutter. The name is only ever looked up, never written to."""
    name = member.filename
    if not (name.isascii() or member.flag_bits & _UTF8_FLAG):  # macOS writes UTF-8 without saying so
        name = decode_text(name.encode("cp437", "replace"), "cp437")
    parts = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".", "..")]
    return "" if member.is_dir() or any(map(folders.is_clutter, parts)) else "/".join(parts)
