"""A linear autoencoder finds PCA's subspace, but not its axes: those depend on the start."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.linalg import subspace_angles

import karhunen as kh

rng = np.random.default_rng(0)
rotation = np.linalg.qr(rng.standard_normal((6, 6)))[0]
X = rng.standard_normal((400, 6)) * [3, 2, 1, 0.9, 0.8, 0.7] @ rotation
pca = kh.PCA(2).fit(X)
axes, covariance = pca.components_.T, np.cov(X.T)

# Gradient descent on the mean squared error of x @ encoder @ decoder.T, from eight starts at once.
encoders, decoders = rng.normal(0, 0.3, (2, 8, 6, 2))
steps, between_planes, between_axes = [], [], []
for step in range(2001):
    slope = covariance @ (encoders @ decoders.mT - np.eye(6))
    encoders, decoders = encoders - 0.02 * slope @ decoders, decoders - 0.02 * slope.mT @ encoders
    if step % 50 == 0:
        units = decoders / np.linalg.norm(decoders, axis=1, keepdims=True)
        steps.append(step)
        between_planes.append(np.degrees([subspace_angles(each, axes).max() for each in units]))
        between_axes.append(np.degrees(np.arccos(np.abs(axes[:, 0] @ units).max(axis=1))))

print(f"Every decoder's plane is within {between_planes[-1].max():.0e}° of PCA's.")
print("Degrees from PC1 to the nearer of its axes:", between_axes[-1].round())
assert between_planes[-1].max() < 0.01
assert np.median(between_axes[-1]) > 5

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
left.semilogy(steps, between_planes, color="C0")[0].set_label("between the planes")
left.semilogy(steps, between_axes, color="C1")[0].set_label("from PC1 to the nearer axis")
left.set(xlabel="Step", ylabel="Degrees", title="Eight starts")
left.legend()
right.scatter(*pca.transform(X).T, s=6, color="lightgrey")
pairs = {"PCA": np.eye(2), "first start": axes.T @ units[0], "second start": axes.T @ units[1]}
for (name, arrows), colour in zip(pairs.items(), ("black", "C1", "C2"), strict=True):
    right.quiver([0, 0], [0, 0], *arrows, color=colour, label=name, scale=0.2, scale_units="xy")
right.set(xlabel="PC1", ylabel="PC2", aspect="equal", title="One plane, three pairs of axes")
figure.legend(*right.get_legend_handles_labels(), loc="outside right upper")
figure.savefig("linear_autoencoder.png", dpi=120)
