"""KenLM's binary files, format version 5. All kinds are read, and the probing kind is written."""
