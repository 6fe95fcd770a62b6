"""The devices that tests put arrays on: stand-ins on the CPU, or a GPU."""

import os

import pytest

WANTED = os.environ.get("TEST_DEVICES", "strict").split()
"""Any of strict, torch (on the CPU), cuda and cupy."""


def as_if_on_a_gpu(torch, monkeypatch):
    """Have tensors refuse to become NumPy's unasked, as those on a GPU do."""

    def refuse(*_, **__):
        raise TypeError("can't convert cuda:0 device type tensor to numpy.")

    convert = torch.Tensor.numpy
    monkeypatch.setattr(torch.Tensor, "__array__", refuse)
    monkeypatch.setattr(
        torch.Tensor, "numpy", lambda x, force=False: convert(x, force=True) if force else refuse()
    )


def placer(name, monkeypatch):
    """Return a function that copies an array to a device."""
    if name == "strict":  # An array there cannot be turned into NumPy's by accident.
        strict = pytest.importorskip("array_api_strict")
        return lambda X: strict.asarray(X, device=strict.Device("device1"))
    if name == "cupy":
        return pytest.importorskip("cupy").asarray
    torch = pytest.importorskip("torch")
    if name == "torch":
        as_if_on_a_gpu(torch, monkeypatch)
        return torch.tensor
    if not torch.cuda.is_available():
        pytest.skip("There is no GPU.")
    return lambda X: torch.tensor(X, device="cuda")
