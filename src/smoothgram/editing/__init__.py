"""Make a model from models, and check one."""
