"""How often each n-gram occurs."""
