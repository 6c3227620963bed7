"""Tells the author's files from the rest, so that errors point at the author's line."""

import os
from dataclasses import dataclass

_SHOWN_FRAMES = 10


class BuildError(Exception):
    """Its message is for the author, as it is."""


@dataclass(frozen=True)
class Project:
    root: str

    def own(self, path: str | None) -> str | None:
        """The path within the project, if it is one of the author's files."""
        prefix = self.root + os.sep
        return path.removeprefix(prefix) if path and path.startswith(prefix) else None

    def describe(self, error: BaseException) -> str:
        """`policy.py:12: ValueError: message`."""
        kind = type(error).__name__
        if isinstance(error, SyntaxError) and (file := self.own(error.filename)):
            return f"{file}:{error.lineno}: {kind}: {error.msg}"
        what = f"{kind}: {error}" if str(error) else kind
        frames = self._frames(error)
        return f"{frames[-1][0]}: {what}" if frames else what

    def traceback(self, error: BaseException) -> str:
        lines = [f"  {place} in {name}" for place, name in self._frames(error)[-_SHOWN_FRAMES:]]
        return "\n".join([f"{type(error).__name__}, most recent call last:", *lines])

    def _frames(self, error: BaseException) -> list[tuple[str, str]]:
        frames = []
        trace = error.__traceback__
        while trace is not None:
            code = trace.tb_frame.f_code
            if file := self.own(code.co_filename):
                frames.append((f"{file}:{trace.tb_lineno}", code.co_name))
            trace = trace.tb_next
        return frames
