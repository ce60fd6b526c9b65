"""From a table to integer-only C for a microcontroller.

The default ensemble is shrunk to one small network, which is then written in 16-bit integers. The
simulator gives exactly the numbers that the chip will.
"""

import tempfile

import numpy as np

import netwright as nw
from netwright import views

seed = 0
table, unseen = nw.data.example_table(600, rng=seed), nw.data.example_table(1000, rng=seed + 1)
X, y = table.drop("strength"), table["strength"]
X_test, y_test = unseen.drop("strength"), unseen["strength"].to_numpy()

ensemble = nw.NetRegressor(random_state=seed).fit(X, y)
small = nw.design.shrink(ensemble, X, y, max_weights=150, effort=0.3, rng=seed)
with tempfile.TemporaryDirectory() as folder:
    report = nw.export.to_fixed_c(small, folder, name="resin", X=X_test, y=y_test)

predictions = {
    "Ensemble": ensemble.predict(X_test),
    "Shrunk": small.predict(X_test),
    "In integers": nw.export.quantize(small).predict(X_test),
}
errors = {name: np.sqrt(np.mean((each - y_test) ** 2)) for name, each in predictions.items()}

print(f"{ensemble.n_weights_:,} weights became {small.n_weights_}.")
for name, error in errors.items():
    print(f"{name + ':':<13}{error:.3f} MPa of error on new rows")
print(f"It takes about {report.flash_bytes:,} bytes of flash and {report.ram_bytes} of RAM.")

page = views.Page.about(
    __doc__,
    views.bars(
        "Error on new rows",
        "RMSE, MPa",
        list(errors),
        list(errors.values()),
        caption="Shorter is better. The noise alone is 1.5",
    ),
    [views.sizes(small), views.network(small, X)],
    f"It takes about {report.flash_bytes:,} bytes of flash and {report.ram_bytes} of RAM.",
)
if __name__ == "__main__":
    page.show("microcontroller-demo.html")
