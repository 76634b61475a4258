import pytest
import torch


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    monkeypatch.setenv("OPSMITH_CACHE", str(tmp_path / "cache"))
    torch.manual_seed(0)
    torch.compiler.reset()
    with torch.no_grad():
        yield
