"""Finding the image that a table's cell names."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from urllib.parse import unquote

from vitscope.data.datasets.dataset import split_named


def path_parts(text: str) -> list[str]:
    return [part for part in text.strip().replace("\\", "/").split("/") if part not in ("", ".", "..")]


def _fold(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


class ImageIndex:
    def __init__(self, names: Sequence[str]) -> None:
        self._names = set(names)
        self._by_file: defaultdict[str, list[str]] = defaultdict(list)
        for name in names:
            file = _fold(name.rpartition("/")[2])
            stem = file.rpartition(".")[0]
            # A spreadsheet turns the id 0007 into 7.
            for key in {file, stem, stem.lstrip("0") or "0" if stem.isdecimal() else stem}:
                self._by_file[key].append(name)

    def find(self, cell: str, folder: str = "", split: str | None = None) -> list[str]:
        """The best matches: several if the cell is ambiguous. `folder` is the table's, and `split` the row's."""
        parts = path_parts(cell)
        if not parts:
            return []
        for exact in ("/".join([folder, *parts]), "/".join(parts)):
            if exact in self._names:
                return [exact]
        found = self._by_file.get(_fold(parts[-1])) or self._by_file.get(_fold(unquote(parts[-1])), [])
        if len(found) > 1:
            wanted = [_fold(part) for part in parts[:-1]]
            shared = {name: _shared_end(_fold(name).split("/")[:-1], wanted) for name in found}
            longest = max(shared.values())
            found = [name for name in found if shared[name] == longest]
            found = [name for name in found if folder and name.startswith(f"{folder}/")] or found
            found = [name for name in found if split and split in map(split_named, name.split("/")[:-1])] or found
        return found

    @staticmethod
    def is_elsewhere(cell: str, name: str) -> bool:
        """Whether only the file's name agrees, and the folder does not."""
        wanted, found = path_parts(_fold(cell))[:-1], _fold(name).split("/")[:-1]
        return bool(wanted and found) and not _shared_end(found, wanted)


def _shared_end(first: Sequence[str], second: Sequence[str]) -> int:
    pairs = list(zip(reversed(first), reversed(second), strict=False))
    return next((count for count, (one, other) in enumerate(pairs) if one != other), len(pairs))
