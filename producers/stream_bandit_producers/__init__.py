"""What writes to an experiment's topics: the arm feed, the reward simulator and the HTTP gateway."""
