"""Prepares the files of the models suite. It runs in a Python environment of its own."""
