"""Errors whose message is written for the user: it names the file or value, and the cause."""


class VitscopeError(Exception):
    """Something that the user can put right. Shown without a traceback."""


class UsageError(VitscopeError, ValueError):
    """A request that cannot be met as asked, such as an unknown model or a layer out of range."""


class ImageError(VitscopeError):
    """A file that cannot be read as an image."""


class WeightsError(VitscopeError):
    """Weights that cannot be read, or that do not fit the network."""


class DownloadError(VitscopeError):
    """A download that failed."""


class DatasetError(VitscopeError):
    """A dataset that cannot be opened, or whose labels can be read in more than one way."""


class EngineError(VitscopeError):
    """A faster engine that failed where plain torch may still work."""
