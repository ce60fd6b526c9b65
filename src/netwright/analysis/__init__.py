"""Tools that work on a model: to evaluate it, explain it, and design with it."""
