"""Pages and plots, made from results files alone."""
