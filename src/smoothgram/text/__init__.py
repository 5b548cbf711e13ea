"""From files and strings to word ids."""
