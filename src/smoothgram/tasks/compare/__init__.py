"""`compare`: evaluate models on one text, and rank them."""
