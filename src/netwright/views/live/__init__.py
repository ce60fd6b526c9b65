"""The scope: a local page that shows training as it happens."""
