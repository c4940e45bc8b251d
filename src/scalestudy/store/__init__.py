"""What is kept on disk: a cell's attempts, their traces and checkpoints, and the posts of a running attempt."""
