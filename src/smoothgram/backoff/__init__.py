"""The immutable back-off table, its layouts and its one scorer."""
