"""The back ends, which compute what the engine's cache lacks."""
