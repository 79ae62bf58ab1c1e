"""The shipped types of judge. A module's name is the `type` in a judge file, and `PLUGIN` is its schema."""
