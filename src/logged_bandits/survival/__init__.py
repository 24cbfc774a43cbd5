"""Logs whose outcome is a time to an event, which may be censored."""
