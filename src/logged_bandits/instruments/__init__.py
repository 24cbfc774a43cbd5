"""Logs in which an offer, such as an assignment in a trial, sways the treatment that is received."""
