"""The manual keeps up with the code."""

import re
from pathlib import Path

import pytest

from services.cassandra.planning.decision import Stall
from shared.api.task import TaskType

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")]


@pytest.mark.parametrize("reason", [*Stall, "NameTaken", "Rejected", "ReconcileFailed"])
def test_each_stall_has_a_row_in_the_troubleshooting_page(reason):
    assert f"\n| `{reason}` |" in (ROOT / "docs/troubleshooting.md").read_text()


def test_each_task_is_in_the_operations_page():
    text = (ROOT / "docs/operations.md").read_text()
    assert [each for each in TaskType if f"`{each}`" not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_each_code_block_is_closed(page):
    """A fence with anything after it closes nothing, so the prose below is shown as code."""
    fences = re.findall(r"^```(.*)", page.read_text(), re.MULTILINE)
    assert fences[1::2] == [""] * len(fences[::2])


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def links(page):
    """Each relative link, as the file and the anchor that it names."""
    found = re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    broken = [
        f"{target.name}#{anchor}"
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


@pytest.mark.parametrize("folder", ["docs", "docs/development"])
def test_each_page_is_in_its_index(folder):
    index = (ROOT / folder / "README.md").resolve()
    listed = {index, *(target for target, _ in links(index))}
    assert [page.name for page in index.parent.glob("*.md") if page not in listed] == []
