"""Building blocks for rich output. Every value passes through `plain`, so none is markup."""

from collections.abc import Iterable, Sequence

from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from services.cli.hints import aimed
from services.cli.text import printable

_PIPED_WIDTH = 200


def console() -> Console:
    result = Console(markup=False, highlight=False, emoji=False)
    if not result.is_terminal:
        result.width = max(result.width, _PIPED_WIDTH)
    return result


def show(renderable: RenderableType) -> None:
    out = console()
    with out.capture() as captured:
        out.print(renderable)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def plain(value: object, style: str = "") -> Text:
    return value if isinstance(value, Text) else Text(printable(aimed(str(value))), style)


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    result = Table(box=None, pad_edge=False, header_style="dim", show_header=any(headers))
    for header in headers:
        result.add_column(header.upper(), overflow="fold")
    for row in rows:
        result.add_row(*map(plain, row))
    return result


def section(title: str, body: RenderableType, style: str = "bold") -> Group:
    return Group(Text(), plain(title, style), Padding(body, (0, 0, 0, 2), expand=False))
