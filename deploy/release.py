"""Writes a release's files, which name its image. From the repository's root: make dist"""

import argparse
import re
import shutil
import tempfile
import tomllib
from pathlib import Path

import yaml

from deploy.generate import ROOT, manifests
from services.lab import tools
from services.lab.commands import run

_CHART = ROOT / "deploy/chart"


def version(tag: str | None = None) -> str:
    """The release's version, on which the package, the chart and the tag must agree."""
    package: str = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    chart = yaml.safe_load((_CHART / "Chart.yaml").read_text())
    claims = {
        "the chart's version": chart["version"],
        "the chart's appVersion": chart["appVersion"],
        "the tag": tag.removeprefix("v") if tag else package,
    }
    for what, claimed in claims.items():
        if claimed != package:
            raise SystemExit(f"{what} says {claimed}, but pyproject.toml says {package}")
    return package


def write_deployment(image: str, folder: Path) -> None:
    """Write the chart, the plain manifests and the CRDs."""
    if not re.fullmatch(r"[a-z0-9][a-z0-9._:-]*(/[a-z0-9._-]+)+", image):
        raise SystemExit(f"{image!r} is not an image's name without a tag, with its registry")
    with tempfile.TemporaryDirectory() as scratch:
        chart = Path(shutil.copytree(_CHART, Path(scratch, "ringkeeper")))
        values = chart / "values.yaml"
        # Edited as text, because `helm show values` is to keep its comments.
        named = values.read_text().replace("repository: ringkeeper\n", f"repository: {image}\n")
        values.write_text(named)
        run(tools.helm(), "package", chart, "--destination", folder)
        (folder / "ringkeeper.yaml").write_text(manifests(chart))
    shutil.copy(ROOT / "deploy/crds/ringkeeper.yaml", folder / "ringkeeper-crds.yaml")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", help="such as registry.example.com/team/ringkeeper")
    parser.add_argument("--tag", help="the git tag, which must match the version")
    arguments = parser.parse_args()
    folder = ROOT / "dist" / version(arguments.tag)
    write_deployment(arguments.image, folder)
    run("uv", "build", "--wheel", "--no-create-gitignore", "--out-dir", folder, cwd=ROOT)
    print(*sorted(folder.iterdir()), sep="\n")


if __name__ == "__main__":
    main()
