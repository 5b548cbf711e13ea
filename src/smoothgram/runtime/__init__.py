"""What every layer stands on: compiled kernels, threads, files, messages and errors."""
