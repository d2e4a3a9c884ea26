"""From any of Pillow's modes to 8-bit sRGB. `convert("RGB")` alone clips deep pixels and ignores alpha and profiles."""

import io

import numpy as np
from PIL import Image, ImageCms

_WHITE = (255, 255, 255)


def raw_mode(image: Image.Image) -> str:
    """How the file stores its pixels, such as "RGB;16B". Pillow forgets this once the image is loaded."""
    tiles = getattr(image, "tile", None)
    arguments = tiles[0].args if tiles else None
    first = arguments[0] if isinstance(arguments, tuple) and arguments else arguments
    return first if isinstance(first, str) else ""


def to_srgb(image: Image.Image, stored_as: str = "") -> Image.Image:
    """A plain RGB image with no metadata but `info["note"]`, where brightness was rescaled."""
    image.load()
    profile = image.info.get("icc_profile")
    alpha = _alpha(image, stored_as)
    note = None
    if image.mode in ("I", "F") or image.mode.startswith("I;16"):
        image, note = _deep_grey_to_bytes(image)
    elif image.mode == "LAB":
        image, profile = _convert_colours(image, ImageCms.createProfile("LAB")), None
    elif image.mode not in ("RGB", "L", "CMYK"):
        grey = image.mode in ("1", "LA", "La")
        with_alpha = image.convert("LA" if grey else "RGBA") if image.has_transparency_data else image
        image = with_alpha.convert("L" if grey else "RGB")
    if ";16" in stored_as and stored_as.startswith("RGB"):
        image, note = _stretch_if_dim(image)
    if profile:
        image = _apply_profile(image, profile)
    if alpha is None:
        image.info = {}
        image = image.convert("RGB")
    else:
        image = Image.composite(image.convert("RGB"), Image.new("RGB", image.size, _WHITE), alpha)
    image.info = {"note": note} if note else {}
    return image


def _alpha(image: Image.Image, stored_as: str) -> Image.Image | None:
    if not image.has_transparency_data:
        return None
    key = image.info.get("transparency")
    if key is None or image.mode not in ("L", "RGB", "I", "I;16"):
        return image.convert("LA" if image.mode == "La" else "RGBA").getchannel("A")
    # A PNG names its transparent colour at the file's depth, while Pillow brings most pixels to 8 bits.
    colour = np.array(key)
    if stored_as == "RGB;16B":
        colour >>= 8
    elif stored_as in ("L;2", "L;4"):
        colour *= 255 // (2 ** int(stored_as[2]) - 1)
    return Image.fromarray(np.atleast_3d(np.asarray(image) != colour).any(axis=2)).convert("L")


def _deep_grey_to_bytes(image: Image.Image) -> tuple[Image.Image, str | None]:
    values = np.array(image, dtype=np.float32)
    finite = np.isfinite(values)
    low, high = (float(values[finite].min()), float(values[finite].max())) if finite.any() else (0.0, 0.0)
    white = 1.0 if image.mode == "F" else 65535.0
    note = None
    if high > low and (low < 0 or high > white or high - low < white / 4):
        note = f"Its values span {low:g} to {high:g}, and were stretched from black to white."
    else:
        low, high = 0.0, white
    np.nan_to_num(values, copy=False, nan=low, posinf=high, neginf=low)
    values -= low
    values *= 255 / (high - low)
    return Image.fromarray(values.round().clip(0, 255).astype(np.uint8)), note


def _stretch_if_dim(image: Image.Image) -> tuple[Image.Image, str | None]:
    """Pillow keeps only the upper byte of 16-bit colour, so that is what can be stretched."""
    values = np.asarray(image)
    low, high = int(values.min()), int(values.max())
    if not 0 < high - low < 64:
        return image, None
    table = [min(255, max(0, round((value - low) * 255 / (high - low)))) for value in range(256)]
    note = f"Its values span about {low * 256} to {high * 256 + 255}, and were stretched from black to white."
    return image.point(table * 3), note


def _apply_profile(image: Image.Image, profile: bytes) -> Image.Image:
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        return _convert_colours(image, source.profile)
    except (OSError, ImageCms.PyCMSError):
        return image  # viewers, too, ignore a profile that is broken or made for another mode


def _convert_colours(image: Image.Image, source: ImageCms.core.CmsProfile) -> Image.Image:
    return ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), image.mode, "RGB").apply(image)
