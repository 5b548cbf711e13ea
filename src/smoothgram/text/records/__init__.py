"""Files and tables of documents: a module for each format, and `opening` to choose among them."""
