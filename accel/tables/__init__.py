"""Reading a table from a file, and the model that remembers its columns."""
