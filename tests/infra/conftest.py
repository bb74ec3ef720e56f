import pytest


@pytest.fixture
def checkout(tmp_path):
    root = tmp_path / "a checkout"
    for name in [
        "main.py",
        "requirements.txt",
        "functions/worker.py",
        "lib/scrubjay/admin/playground/page.html",
    ]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"# {name}\n")
    (root / "infra").mkdir()
    return root
