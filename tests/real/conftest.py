"""The same fixtures on real nodes, with the test process inside the lab's network."""

import pytest

from services.lab.host import why_no_real_nodes
from tests.support.labs import running_lab


@pytest.fixture(scope="module")
def lab(request):
    """Modules kill nodes and install charts, so each has its own, and two can run side by side."""
    if reason := why_no_real_nodes():
        pytest.skip(f"NOT TESTED ON REAL CASSANDRA. Real nodes cannot run here: {reason}")
    # A module that needs other images than the default names them in CASSANDRA_VERSIONS.
    versions = getattr(request.module, "CASSANDRA_VERSIONS", ())
    with running_lab(simulate=False, cassandra=versions) as lab:
        yield lab


@pytest.fixture(scope="module")
def kube(lab):
    return lab.kube


@pytest.fixture(scope="module", autouse=True)
def _inside_lab_network(lab):
    with lab.entered():
        yield


@pytest.fixture
def measured(request):
    """Give it a figure, which is printed once all tests have run."""
    return lambda text: request.node.user_properties.append(("measured", text))


def pytest_collection_modifyitems(items):
    """The slowest modules go first, so that none is left to run alone at the end."""

    def allowance(item):
        mark = item.get_closest_marker("timeout")
        return mark.args[0] if mark else 0

    modules = {}
    for each in items:
        modules[each.path] = modules.get(each.path, 0) + allowance(each)
    items.sort(key=lambda each: -modules[each.path])


def pytest_terminal_summary(terminalreporter):
    for report in terminalreporter.getreports(""):
        for name, text in report.user_properties if report.when == "teardown" else ():
            if name == "measured":
                terminalreporter.write_line(f"{report.head_line}: {text}")
