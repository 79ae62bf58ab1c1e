"""How users' code comes in: by `!function`, as an object, or from an installed package."""
