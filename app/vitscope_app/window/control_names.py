"""The core's messages name flags. In the window they name the controls that do the same."""

import re

from vitscope.data.dataset import CHOICES

READING_ROWS = {
    "labels": ("&Classes from", "Where each image's class comes from. You may type a pattern for several tables."),
    "class_level": ("Folder le&vel", "Which folder of an image's path is its class."),
    "label_pattern": ("&Pattern", "A regular expression, whose first group in an image's path is its class."),
    "sheet": ("S&heet", "The sheet of the workbook that holds the labels."),
    "label_column": ("&Label column", "The column that holds the classes."),
    "multi_label": ("Classes per im&age", "Whether an image may have several. You may type what parts them in a cell."),
    "image_column": ("&Image column", "The column that names the images."),
    "splits_from": ("&Splits from", "What says which images are for training, validation and testing."),
    "split_column": ("Split col&umn", "The column that holds the splits."),
    "split_names": ("Split &names", "Folders or values that are splits. Part several with semicolons; * is the rest."),
    "group_by": ("&Groups", "Images of one group stay in one split. You may type a regular expression for the path."),
    "masks": ("&Masks", "The files that are masks and not photos. You may type a folder or a pattern: *_gt.png"),
    "boxes_on": ("&Boxes drawn on", "For rotated photos: whether the tool showed them upright, or as they are stored."),
    "scans": ("Aligned sca&ns", "Words in the paths that tell the scans of one case apart. You may type them: ct,pet"),
    "exclude": ("Leave &out", "Folders or patterns of files that are no part of the dataset, parted by semicolons."),
    "keep": ("&Keep", "Folders or patterns of files that ViTScope must not leave out by itself."),
    "zip_encoding": (
        "Names' &encoding",
        "If names are garbled, the language of the Windows that made the archive.",
    ),
}
"""Each field of DataRequest has a title and an explanation."""
_READING = {CHOICES[name]: title.replace("&", "") for name, (title, _) in READING_ROWS.items()}
_TITLES = _READING | {
    "--task": "Task",
    "--good": "Good class",
    "--size": "Input size",
    "--limit": "Most images",
    "--min-score": "Least score",
    "--activation": "Activation",
    "--sites": "Sites",
}
_FLAG = re.compile(
    r"(?P<verb>\b[Gg]ive )?(?<![^\s(])(?P<flag>--[a-z-]+)"
    r"(?: (?P<value>none|folders|boxes|similar|stored|upright|yes|no|-?\d+|\S+=\w+)\b)?"
)
_FOR_COMMANDS = re.compile(r" --no-(edits|remembered) ignores (them|your edits)\.")
_VERBS = {"give ": "choose ", "Give ": "Choose ", None: ""}


def name_controls(message: str) -> str:
    """Put the title of a control in place of each flag that has one. A command between backticks stays as it is."""

    def titled(found: re.Match[str]) -> str:
        if found["flag"] not in _TITLES or message.count("`", 0, found.start()) % 2:
            return found[0]
        title, value = _TITLES[found["flag"]], found["value"]
        if value is None:
            return f"{found['verb'] or ''}“{title}”"
        return f"{_VERBS[found['verb']]}“{title}: {'look-alikes' if value == 'similar' else value}”"

    return _FLAG.sub(titled, message := _FOR_COMMANDS.sub("", message))


def in_window_words(message: str) -> str:
    """Name the controls, and say where to find those that are in the dialog for reading a dataset."""
    lines = []
    for line in message.split("\n"):
        named = name_controls(line)
        is_in_dialog = any(flag in line and f"“{title}" in named for flag, title in _READING.items())
        lines.append(f"{named} You find it under “How it is read…”." if is_in_dialog else named)
    return "\n".join(lines)
