"""KenLM's Python module and commands, over our scorer."""
