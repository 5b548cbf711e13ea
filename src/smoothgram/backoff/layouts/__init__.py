"""How a back-off table lies in memory or in a file."""
