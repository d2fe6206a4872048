"""The compile cache on disk. Whatever goes wrong with it costs only time."""
