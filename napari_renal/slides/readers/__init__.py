"""One module for each library that reads files. Each `open_source(path)` returns a `Source`."""
