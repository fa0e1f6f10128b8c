"""The part of `weir build` that is written in Python. It runs on the author's machine."""


class BuildError(Exception):
    """Its message is all that the author needs to see."""
