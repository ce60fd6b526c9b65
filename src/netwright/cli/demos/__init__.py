"""Worked examples. Each is a script that `netwright demo` runs or prints.

The first line of a script's docstring is its entry in the list. A line `seed = N` sets all that is
random in it. It prints its findings, and ends:

    page = views.Page.about(__doc__, *pictures)
    if __name__ == "__main__":
        page.show("NAME-demo.html")
"""
