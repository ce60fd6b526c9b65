"""Telling simulated cracks apart by their sound.

A crack sends out a pulse, and the material's Green function turns that into the ringing that a
sensor hears. The task is to tell from the ringing which of three pulse shapes was strongest, and
then to rank the features and drop the needless ones.
"""

import numpy as np
import polars as pl
from scipy.signal import fftconvolve

import netwright as nw
from netwright import views

seed = 0
rng = np.random.default_rng(seed)
n_events, shapes = 600, np.array(["sharp", "medium", "slow"])

# Three triangular pulses of unit area. One dominates each event, and is its class.
half_widths = np.array([[2], [6], [15]])
pulses = np.maximum(1 - np.abs(np.arange(32) - 16) / half_widths, 0) / half_widths
strongest = rng.integers(3, size=n_events)
mixes = rng.uniform(0, 0.3, (n_events, 3))
mixes[np.arange(n_events), strongest] = rng.uniform(0.7, 1, n_events)

lag = np.arange(225)
green = np.exp(-lag / 40) * np.sin(2 * np.pi * np.outer([0.02, 0.06, 0.15], lag)).sum(axis=0)
signals = fftconvolve(mixes @ pulses, green[None], axes=1)
signals += rng.normal(0, 0.01, signals.shape)

energy, power = signals**2, np.abs(np.fft.rfft(signals)) ** 2
band = np.digitize(np.fft.rfftfreq(signals.shape[1]), [0.04, 0.1])
features = pl.DataFrame(
    {
        "peak": np.abs(signals).max(axis=1),
        "peak_time": np.abs(signals).argmax(axis=1),
        "rms": np.sqrt(energy.mean(axis=1)),
        "centroid": energy @ np.arange(signals.shape[1]) / energy.sum(axis=1),
        **{
            f"{name}_band": power[:, band == number].sum(axis=1) / power.sum(axis=1)
            for number, name in enumerate(["low", "middle", "high"])
        },
        "decoy": rng.normal(size=n_events),
    }
)
labels = shapes[strongest]
X, y, X_new, y_new = features[:300], labels[:300], features[300:], labels[300:]

model = nw.NetClassifier((8,), "tanh", "lbfgs", weight_decay=1e-3, random_state=seed).fit(X, y)
evaluation = nw.evaluate.score(model, X_new, y_new)
print(evaluation, end="\n\n")

sensitivity = nw.explain.sensitivity(model, X)
print(sensitivity, end="\n\n")

dependence = nw.explain.dependence(X)
print(dependence, end="\n\n")

reduced = nw.design.select_inputs(model, X, y)
kept = [name for name in X.columns if name not in reduced.ignore]
reduced_accuracy = reduced.score(X_new, y_new)
print(f"From {', '.join(kept)} alone, the accuracy on new events is {reduced_accuracy:.1%}.")

firsts = {shape: np.argmax(labels == shape) for shape in shapes}
sent = [views.line(range(32), pulse, shape) for shape, pulse in zip(shapes, pulses, strict=True)]
heard = [views.line(range(120), signals[event, :120], shape) for shape, event in firsts.items()]
page = views.Page.about(
    __doc__,
    [
        views.plot(
            "The pulses", "Sample", "Strength", *sent, caption="The three shapes, each of area 1"
        ),
        views.plot(
            "What the sensor hears",
            "Sample",
            "Displacement",
            *heard,
            caption="One event of each class",
        ),
    ],
    "Below are the answers for new events, and the features by how much the answers depend on "
    "them. The decoy is pure noise.",
    [views.predictions(model, X_new, y_new), views.importance(sensitivity)],
    f"From {', '.join(kept)} alone, the accuracy on new events is {reduced_accuracy:.1%}.",
)
if __name__ == "__main__":
    page.show("acoustic-emission-demo.html")
