"""PCA of a PyTorch tensor, beside `pca_lowrank` and one product plus one `eigh`.

python benchmarks/gpu.py [DEVICE [ROWS]]
"""

import sys

import torch
from timing import race

import karhunen as kh

device = sys.argv[1] if sys.argv[1:] else "cuda"
n = int(sys.argv[2]) if sys.argv[2:] else 100_000 if device == "cpu" else 1_000_000
p, k = 1024, 256
torch.manual_seed(0)
X = torch.randn(n, p, device=device) * torch.arange(1, p + 1, device=device) ** -0.5 + 0.3
truth = torch.linalg.eigvalsh(torch.cov(X.double().T)).flip(0)[:k].cpu()

# Fetching the values makes each contestant wait for the device.
contestants = {
    "product + eigh": lambda: torch.linalg.eigh(X.T @ X)[0].cpu(),
    "karhunen": lambda: kh.PCA(k).fit(X).explained_variance_.cpu(),
    "pca_lowrank": lambda: torch.pca_lowrank(X, k)[1].cpu() ** 2 / (n - 1),
}
print(torch.cuda.get_device_name(device) if device.startswith("cuda") else device, f"{n:,} x {p:,}")
print(kh.PCA(k).fit(X).fit_info_)
results = race(contestants)
for name, (seconds, values) in results.items():
    error = f"error {(values / truth - 1).abs().max():.0e}" if len(values) == k else ""
    print(f"{name:15} {seconds:7.3f} s   {seconds / results['product + eigh'][0]:5.2f}x   {error}")
