"""The users' questions: split, choose, test, give the verdict, save."""
