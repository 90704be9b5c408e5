"""The algorithm for a search, in which only the final choice matters."""
