"""`filter`: score documents, and keep a band of them."""
