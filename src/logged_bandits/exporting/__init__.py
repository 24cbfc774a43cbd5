"""A policy as a file that another program can serve: an ONNX graph, or the SQL of a warehouse."""
