"""A result as text or as a page, from the content of result.json alone."""
