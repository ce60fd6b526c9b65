"""Exports that run without netwright or a compiler: Python, JavaScript, MATLAB and Excel."""
