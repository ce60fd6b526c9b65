"""What a model has learnt: which inputs and rows matter, and how."""
