"""One module for each of the users' questions, and the set-up that they share."""
