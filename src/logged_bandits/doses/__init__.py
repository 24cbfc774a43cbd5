"""Logs whose action is an amount, such as a dose or a discount."""
