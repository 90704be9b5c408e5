"""Finding the best candidate with a function, on the engine and without a broker."""
