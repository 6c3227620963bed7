"""Only a function imports this package."""
