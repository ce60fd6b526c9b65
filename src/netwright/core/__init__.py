"""What every package shares: errors, text, files, threads and metrics. It needs only NumPy."""
