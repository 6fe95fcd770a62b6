"""The Karhunen-Loève basis compresses and denoises digits better than the DCT does."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.fft import dct
from sklearn.datasets import load_digits

import karhunen as kh

known, new = np.split(load_digits().data, [1200])
noisy = new + np.random.default_rng(0).normal(0, 4, new.shape)
pca, KEPT = kh.PCA().fit(known), 16

# To be fair to the DCT, it too is centred, and keeps the waves that vary most in these images.
waves = dct(np.eye(8), norm="ortho", axis=0)
cosines = np.kron(waves, waves)
bases = {"KL": pca.components_, "DCT": cosines[np.argsort(-(known @ cosines.T).var(axis=0))]}


def rebuilt(images, basis):
    return (images - pca.mean_) @ basis.T @ basis + pca.mean_


def error(images):
    return np.sqrt(np.mean((images - new) ** 2))


counts = np.arange(1, 49)
curves = {
    name: np.array([[error(rebuilt(x, basis[:k])) for k in counts] for x in (new, noisy)])
    for name, basis in bases.items()
}
for name, (compressed, denoised) in curves.items():
    print(f"{name}: error {compressed[KEPT - 1]:.2f} with {KEPT}; denoised {denoised.min():.2f}")
assert (curves["KL"][0] < curves["DCT"][0]).all()
assert curves["KL"][1].min() < curves["DCT"][1].min() < error(noisy)

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
rows = {"Unseen digits": new, "With noise": noisy}
rows |= {f"{name}, {KEPT} kept": rebuilt(noisy, basis[:KEPT]) for name, basis in bases.items()}
rows |= {f"{name} basis": 8 + 25 * basis for name, basis in bases.items()}
tiles = np.array([images[:7].reshape(7, 8, 8) for images in rows.values()])
tiles = np.pad(tiles, [(0, 0), (0, 0), (0, 1), (0, 1)], constant_values=np.nan)
left.imshow(np.vstack([np.hstack(row) for row in tiles]), cmap="gray_r", vmin=0, vmax=16)
left.set(xticks=[], yticks=9 * np.arange(6) + 3.5, yticklabels=list(rows), frame_on=False)
for (name, (compressed, denoised)), colour in zip(curves.items(), ("C0", "C1"), strict=True):
    right.plot(counts, compressed, color=colour, label=f"{name}, compressing")
    right.plot(counts, denoised, "--", color=colour, label=f"{name}, denoising")
right.axhline(error(noisy), color="grey", linestyle=":", label="the noise")
right.set(xlabel="Coefficients kept of 64", ylabel="Root mean squared error", ylim=0)
right.legend()
figure.savefig("compress_digits.png", dpi=120)
