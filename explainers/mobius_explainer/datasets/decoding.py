"""Bytes as text, in the encodings that spreadsheets write."""

lazy from charset_normalizer import from_bytes

ENCODINGS = ["utf_8", "utf_16", "cp1252"]
"""By preference: the library's own ranking may take UTF-8 that is rich in symbols for cp1252."""


def encoding_of(data: bytes) -> str:
    matches = from_bytes(data, cp_isolation=ENCODINGS, threshold=0.5, preemptive_behaviour=False)
    match = min(matches, key=lambda match: ENCODINGS.index(match.encoding), default=None)
    if match is None or str(match).count("\0", 0, 100) > 1:  # NULs: UTF-16 without its mark
        raise ValueError("the text is not UTF-8, Windows-1252 or UTF-16 with its mark: save it as UTF-8")
    return match.encoding.replace("utf_8", "utf_8_sig")


def decode(data: bytes) -> str:
    return data.decode(encoding_of(data))
