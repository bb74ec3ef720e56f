import os
import zipfile

import pytest

from infra.archive import build_archive
from scrubjay.core.errors import ScrubjayError


def built(checkout):
    build_archive(checkout, checkout / "build/source.zip")
    return checkout / "build/source.zip"


def test_holds_the_source_and_its_data_files_and_nothing_else(checkout):
    for name in [
        ".env",
        "workspace/memory.md",
        "infra/terraform.tfstate",
        "functions/.env",
        "functions/production.env",
        "functions/worker.py~",
        "lib/.mypy_cache/cache.json",
        "lib/scrubjay.egg-info/PKG-INFO",
        "lib/scrubjay/__pycache__/config.cpython-311.pyc",
    ]:
        (checkout / name).parent.mkdir(exist_ok=True)
        (checkout / name).write_text("private")

    with zipfile.ZipFile(built(checkout)) as archive:
        assert archive.namelist() == [
            "functions/worker.py",
            "lib/scrubjay/admin/playground/page.html",
            "main.py",
            "requirements.txt",
        ]
        assert archive.read("main.py") == b"# main.py\n"


def test_its_bytes_depend_on_content_alone(checkout):
    first = built(checkout).read_bytes()
    os.utime(checkout / "main.py", (0, 0))
    (checkout / "main.py").chmod(0o700)
    assert built(checkout).read_bytes() == first

    (checkout / "main.py").write_text("# changed\n")
    assert built(checkout).read_bytes() != first


def test_a_missing_part_is_named(checkout):
    (checkout / "requirements.txt").unlink()
    with pytest.raises(ScrubjayError, match=r"no requirements\.txt"):
        built(checkout)
