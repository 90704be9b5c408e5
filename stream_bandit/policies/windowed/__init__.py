"""The algorithms of Rathod's paper, which play the stream a window of M arms at a time."""
