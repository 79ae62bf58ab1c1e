"""Requests to a model, the engine that checks and caches them, and the back ends that compute them."""
