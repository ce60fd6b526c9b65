"""Objectives: the functions of the weights that trainers minimise."""
