"""When this member took SSTables from `nodetool import` or `sstableloader`.

Their rows are in no commit log, and only Cassandra's own log tells them from a repair's. A load
counts at its end: until then it is a write that nobody has been told is done.
"""

import re
from contextlib import suppress
from pathlib import Path

from . import spool

# As logback.xml leaves them: the end of an import, or a stream's start as a bulk load, or its end.
_LINE = re.compile(
    r"^(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d,\d{3}) (Done loading|#\S+)( Bulk Load)?\n", re.M
)


def ends(volume: Path) -> list[int]:
    """Of those that the last few megabytes of that log have."""
    text = ""
    for name in ("loads.log", "loads.log.1"):  # in this order, so that a rollover hides nothing
        with suppress(FileNotFoundError):
            text += (volume / "logs" / name).read_text(errors="replace") + "\n"
    lines = _LINE.findall(text) if "Done loading" in text or "Bulk Load" in text else []
    loads = {"Done loading", *(what for _, what, is_start in lines if is_start)}
    return [spool.from_text(f"{at}Z") for at, what, start in lines if what in loads and not start]
