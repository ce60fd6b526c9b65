"""Which experiments to run next: a first design, and then Bayesian optimisation."""
