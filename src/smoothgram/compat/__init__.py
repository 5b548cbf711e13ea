"""Stand-ins for other toolkits' modules and commands."""
