"""Forecasters of series with seasons and trends, as ensembles of linear recurrent cells."""
