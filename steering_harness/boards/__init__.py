"""Leaderboards: which runs may be ranked together, their ranks, and the site and tables that show them."""
