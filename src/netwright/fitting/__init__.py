"""From a table to a model. Start at `tables.fit_table`, and then read `pipeline.fit`."""
