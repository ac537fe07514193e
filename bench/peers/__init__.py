"""The peers that come as Python packages. They run in an environment of their own."""
