"""The search for the best settings of a model. Planning shares its goals and its region."""
