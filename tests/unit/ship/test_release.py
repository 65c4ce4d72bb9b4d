"""The files of a release."""

import pytest
import yaml

from deploy import release
from services.lab import tools
from services.lab.commands import run

IMAGE = "registry.example.com:5000/team/ringkeeper"


def service_images(text):
    deployments = (each for each in yaml.safe_load_all(text) if each["kind"] == "Deployment")
    return {each["spec"]["template"]["spec"]["containers"][0]["image"] for each in deployments}


def test_the_chart_and_the_manifests_name_the_published_image(tmp_path):
    release.write_deployment(IMAGE, tmp_path)
    version = release.version()
    chart = tmp_path / f"ringkeeper-{version}.tgz"
    rendered = run(tools.helm(), "template", chart, "--show-only=templates/services.yaml")
    assert service_images(rendered) == {f"{IMAGE}:{version}"}
    assert service_images((tmp_path / "ringkeeper.yaml").read_text()) == {f"{IMAGE}:{version}"}
    assert "kind: CustomResourceDefinition" in (tmp_path / "ringkeeper-crds.yaml").read_text()


def test_a_tag_of_another_version_is_refused():
    assert release.version(f"v{release.version()}")
    with pytest.raises(SystemExit, match=r"the tag says 9\.9\.9, but pyproject\.toml says"):
        release.version("v9.9.9")


@pytest.mark.parametrize("image", ["", "ringkeeper", f"{IMAGE}:1", "a/b\nc: d"])
def test_what_is_not_an_images_name_is_refused(tmp_path, image):
    with pytest.raises(SystemExit, match="is not an image's name"):
        release.write_deployment(image, tmp_path)
