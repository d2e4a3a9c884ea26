"""Bytes as text."""

from bs4.dammit import UnicodeDammit


def decode_text(content: bytes, legacy: str = "cp1252") -> str:
    """By the byte order mark, else as UTF-8, else in `legacy`. A statistical guess misreads short files."""
    return UnicodeDammit(content, user_encodings=["utf-8", legacy]).unicode_markup or ""
