"""N-grams as sorted rows, one array an order: what counts and models are both made of."""
