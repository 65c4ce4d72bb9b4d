"""What every test of real Medusa needs."""

import pytest


@pytest.fixture(scope="module", autouse=True)
def _images(lab):
    for image in ("medusa", "seaweedfs"):
        lab.add_image(image)
