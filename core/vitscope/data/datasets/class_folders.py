"""Reading classes and splits from the names of folders."""

import re
from collections import defaultdict
from collections.abc import Collection
from itertools import takewhile

from vitscope.data.datasets.dataset import Listing, split_named
from vitscope.data.datasets.trees import Tree

Parts = tuple[str, ...]
_GENERIC = re.compile(r"images?|imgs?|photos?|pictures?|data(set)?|jpe?g|png|jpegimages|files|unlabell?ed", re.I)
_PLAIN_SPLIT = re.compile(r"train(ing)?|val(id(ation)?)?|test(ing)?", re.I)


def read_class_folders(tree: Tree) -> Listing:
    folders = [name.rpartition("/")[0] for name in tree.images]
    paths = {folder: tuple(filter(None, folder.split("/"))) for folder in set(folders)}
    wrapper = tuple(
        level[0] for level in takewhile(lambda level: len(set(level)) == 1, zip(*paths.values(), strict=False))
    )
    inner = {folder: parts[len(wrapper) :] for folder, parts in paths.items()}
    splits = _splits(inner, wrapper)
    classes: dict[str, str | None] = {}
    for split in {split for split, _ in splits.values()}:
        below = {folder: parts for folder, (own, parts) in splits.items() if own == split}
        classes |= _classes(below, split)
    if len(paths) == 1 and wrapper and _is_only_class(wrapper, tree):
        classes = dict.fromkeys(paths, wrapper[-1])
    listing = Listing(
        tree,
        "class folders",
        tree.images,
        [classes.get(folder) for folder in folders],
        [splits[folder][0] if folder in splits else None for folder in folders],
    )
    if others := sorted({inner[folder][0] for folder in paths.keys() - splits.keys() if inner[folder]}):
        listing.notes.append(f"These folders lie beside the splits, and have no labels: {', '.join(others[:5])}.")
    return listing


def _splits(inner: dict[str, Parts], wrapper: Parts) -> dict[str, tuple[str | None, Parts]]:
    """The split of each folder that belongs to the dataset, and its path without that level."""
    tops = {parts[0] for parts in inner.values() if parts}
    named = {top: split for top in tops if (split := split_named(top))}
    nested = {parts[0] for parts in inner.values() if len(parts) > 1}
    plain = [top for top in named if _PLAIN_SPLIT.fullmatch(top)]
    # Among cars and planes, `train` is a class; so are `bullet_train` and `test_tube`.
    if (len(set(named.values())) > 1 and (len(named) == len(tops) or len(plain) > 1)) or (
        named and named.keys() <= nested and (len(set(named.values())) > 1 or nested == named.keys())
    ):
        return {folder: (named[parts[0]], parts[1:]) for folder, parts in inner.items() if parts and parts[0] in named}
    if tops and all(len(parts) > 1 and _PLAIN_SPLIT.fullmatch(parts[1]) for parts in inner.values()):
        return {folder: (split_named(parts[1]), parts[:1]) for folder, parts in inner.items()}
    only = next((split_named(part) for part in reversed(wrapper) if _PLAIN_SPLIT.fullmatch(part)), None)
    return {folder: (only, parts) for folder, parts in inner.items()}


def _classes(below: dict[str, Parts], split: str | None) -> dict[str, str | None]:
    """As in torchvision, the first folder is the class, however deep the image lies."""
    while len(tops := {parts[:1] for parts in below.values()}) == 1 and (top := tops.pop()):
        if not (_GENERIC.fullmatch(top[0]) or (split and split_named(top[0]) == split and _is_deeper(below.values()))):
            break
        below = {folder: parts[1:] for folder, parts in below.items()}
    return {folder: parts[0] if parts else None for folder, parts in below.items()}


def _is_deeper(paths: Collection[Parts]) -> bool:
    return any(len(parts) > 1 for parts in paths)


def _is_only_class(wrapper: Parts, tree: Tree) -> bool:
    """A zip of a folder has that folder at its top, which says nothing of its images."""
    if _GENERIC.fullmatch(wrapper[-1]) or split_named(wrapper[-1]):
        return False
    is_zip = tree.file("") is None
    return not is_zip or len(wrapper) > 1 or bool(re.match(r"n\d{8}", wrapper[-1]))


def same_grouping(first: Listing, second: Listing) -> bool:
    """Whether the two put the images that both label into the same groups, whatever they call them."""
    theirs = dict(zip(second.names, second.labels, strict=True))
    partners = defaultdict(set)
    for name, label in zip(first.names, first.labels, strict=True):
        if label and (other := theirs.get(name)):
            partners[0, label].add(other)
            partners[1, other].add(label)
    return all(len(found) == 1 for found in partners.values())
