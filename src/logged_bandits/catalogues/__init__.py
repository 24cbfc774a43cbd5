"""Logs whose actions are the items of a catalogue, or of Vowpal Wabbit's events."""
