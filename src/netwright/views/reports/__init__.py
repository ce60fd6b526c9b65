"""One page on a fitted model, to send to a colleague."""
