"""Mass-weighted PCA of a vibrating chain gives its normal modes and their frequencies.

In a heat bath each mode holds kT / 2 of potential energy, so its variance is kT / ω².
"""

import matplotlib.pyplot as plt
import numpy as np

import karhunen as kh

masses = np.array([1.0, 1.5, 2, 3, 4, 5, 6, 8])
n, roots = len(masses), np.sqrt(masses)
stiffness = 2 * np.eye(n) - np.eye(n, k=1) - np.eye(n, k=-1)  # Unit springs between two walls.
KT, STEP, FRICTION, COPIES = 0.5, 0.2, 0.3, 200

# Langevin dynamics of many copies at once, by the BAOAB splitting.
rng, decay = np.random.default_rng(0), np.exp(-FRICTION * STEP)
x, v = np.zeros((2, COPIES, n))
frames = []
for step in range(4000):
    v -= STEP * x @ stiffness / masses
    x += STEP / 2 * v
    v = decay * v + np.sqrt((1 - decay**2) * KT) / roots * rng.standard_normal(v.shape)
    x += STEP / 2 * v
    if step >= 500 and step % 10 == 0:
        frames.append(x.copy())
positions = np.vstack(frames)

pca = kh.PCA().fit(positions * roots)
frequencies = np.sqrt(KT / pca.explained_variance_)
squares, modes = np.linalg.eigh(stiffness / np.outer(roots, roots))
exact, cosines = np.sqrt(squares), np.diag(pca.components_ @ modes)
unweighted = np.sqrt(KT / masses.mean() / kh.PCA().fit(positions).explained_variance_)

print("From PCA:", frequencies.round(3), "\nExact:   ", exact.round(3))
np.testing.assert_allclose(frequencies, exact, rtol=0.02)
assert np.abs(cosines).min() > 0.99
assert np.abs(unweighted / exact - 1).max() > 0.1

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
numbers = np.arange(1, n + 1)
left.plot(numbers, exact, color="grey", label="exact")
left.plot(numbers, frequencies, "o", label="mass-weighted PCA")
left.plot(numbers, unweighted, "x", color="C3", label="plain PCA, with the mean mass")
left.set(xlabel="Mode", ylabel="Angular frequency", ylim=0)
left.legend()
for j in range(3):
    right.plot(numbers, modes[:, j] * np.sign(cosines[j]) / roots, color=f"C{j}")
    right.plot(numbers, pca.components_[j] / roots, "o", color=f"C{j}", label=f"mode {j + 1}")
right.set(xlabel="Bead", ylabel="Displacement", title="Exact (lines) and from PCA (dots)")
right.legend()
figure.savefig("quasi_harmonic.png", dpi=120)
