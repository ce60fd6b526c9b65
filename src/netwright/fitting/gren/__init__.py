"""GREN: learning when the right outputs are unknown, but attempts at them can be scored.

An "expert" network learns to predict the error of an attempt from recorded attempts. A "student"
network is then trained to lower the error that the expert predicts.
"""
