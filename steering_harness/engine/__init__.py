"""What a model can be asked, and the engine that checks and caches it for any back end."""
