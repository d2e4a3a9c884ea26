"""COCO's JSON, in which a box is its left, top, width and height in pixels."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from vitscope.data.boxes import NO_ID, BoxKind
from vitscope.data.layouts.boxes.annotations import Annotations, ImageFinder, StatedBoxes, split_in
from vitscope.data.layouts.table_files import TableFile
from vitscope.data.reading import some_of
from vitscope.data.text import decode_text
from vitscope.errors import DatasetError

MAX_BYTES = 10**9
_OTHER_TASKS = re.compile(r"(captions|person_keypoints|panoptic|stuff|image_info)_", re.I)
# A comment or a Markdown fence is no JSON, but a file that starts with one must be refused and not passed over.
_OPENING = re.compile(r'\s*(?:(?:/[/*]|#|```)[^{]*)?\{.*"(images|annotations|categories|licenses)"\s*:\s*\[', re.S)
_USUAL_NAMES = re.compile("coco|instances|annotations", re.I)
_MOST_FILES = 200


def read_coco(files: Sequence[TableFile], finder: ImageFinder) -> Annotations | None:
    files = [file for file in files if file.suffix == ".json" and not _OTHER_TASKS.match(file.file_name)]
    found, names = Annotations("COCO", "", set()), dict[str, None]()
    for file in [file for file in files if not finder.has_stem(file.name)][:_MOST_FILES]:
        if (content := _content(file)) is not None:
            try:
                names |= dict.fromkeys(_read(content, file.name, finder, found))
            except (KeyError, TypeError, ValueError, AttributeError) as error:
                cause = f"{error} is missing" if isinstance(error, KeyError) else error
                raise DatasetError(f"{file.where}: it is not as COCO's format has it ({cause}).") from error
            found.files.add(file.name)
    if not found.files:
        return None
    found.source = f"the COCO file{'s' if len(found.files) > 1 else ''} {some_of(sorted(found.files))}"
    found.order = list(names)
    return found


def _content(file: TableFile) -> Mapping[str, Any] | None:
    """Give None for any other JSON, of which only the start is read."""
    try:
        with file.opener() as opened:
            text = decode_text(start := opened.read(20_000))
            if not text.strip() and _USUAL_NAMES.search(file.name):
                raise DatasetError(f"{file.where}: the file is empty. Export the annotations again, or remove it.")
            if not _OPENING.match(text):
                return None
            raw = start + opened.read(MAX_BYTES)
        if len(raw) > MAX_BYTES:
            raise DatasetError(f"{file.where}: a COCO file may take {MAX_BYTES // 10**9} GB at most.")
        content = json.loads(decode_text(raw))
    except OSError as error:
        raise DatasetError(f"{file.where}: cannot be read ({str(error.strerror).lower()}).") from error
    except (ValueError, RecursionError) as error:
        raise DatasetError(f"{file.where}: the JSON is damaged or cut short ({error}).") from error
    if not all(isinstance(content.get(key), list) for key in ("images", "annotations", "categories")):
        return None
    objects = [each for each in content["annotations"] if isinstance(each, dict)]
    return content if not objects or any("bbox" in each or "segmentation" in each for each in objects) else None


def _read(content: Mapping[str, Any], file: str, finder: ImageFinder, found: Annotations) -> list[str]:
    """Add one file's images. Give its classes in the order of their ids."""
    categories = sorted(content["categories"], key=lambda each: str(each["id"]).zfill(20))
    if nameless := [each["id"] for each in categories if each["name"] is None]:
        raise ValueError(f"the category {nameless[0]} has no name")
    names, images = {str(each["id"]): str(each["name"]).strip() for each in categories}, {}
    for image in content["images"]:
        named = str(image.get("file_name") or image["coco_url"])
        if (name := finder.find(named, file)) is None:
            found.missing.append(named)
            continue
        size = float(image.get("width") or 0), float(image.get("height") or 0)
        if not math.isfinite(sum(size)):
            raise ValueError(f"the size of {named} is not finite")
        images[str(image["id"])] = stated = StatedBoxes(size if min(size) > 0 else None)
        if not (name in found.images and found.images[name].labels):  # a file of all images may lie beside the splits'
            found.images[name] = stated
        if split := split_in(file):
            found.splits[name] = split
    for each in content["annotations"]:
        if (own := images.get(str(each["image_id"]))) is not None:
            if str(each["category_id"]) not in names:
                raise ValueError(f"a box is of the category {each['category_id']}, which is not listed")
            kind = BoxKind.CROWD if int(each.get("iscrowd") or 0) else BoxKind.PLAIN
            kind = kind or (BoxKind.IGNORED if each.get("ignore") else BoxKind.PLAIN)
            own.add(names[str(each["category_id"])], _corners(each), kind, NO_ID, each.get("segmentation"))
    return list(names.values())


def _corners(annotation: Mapping[str, Any]) -> Sequence[float]:
    if not annotation.get("bbox") and isinstance(polygons := annotation.get("segmentation"), list):
        points = [float(value) for polygon in polygons for value in polygon] or [0, 0]
        return min(points[::2]), min(points[1::2]), max(points[::2]), max(points[1::2])
    left, top, width, height = map(float, annotation["bbox"])
    if not math.isfinite(left + top + width + height):
        raise ValueError(f"the box {annotation['bbox']} is not finite")
    return left, top, left + width, top + height
