"""Tables for the terminal, pages and plots, made from results alone."""
