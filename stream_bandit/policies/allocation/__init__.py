"""Rules that share pulls among the held arms, and the classic algorithms that hold every arm."""
