"""Worked examples. Each is a script that `netwright demo` runs or prints."""
