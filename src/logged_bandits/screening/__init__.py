"""Which columns are features, which adjust, and which rows belong together. Each decision is a `Finding`."""
