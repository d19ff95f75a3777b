"""A policy in forms that work without Surefoot: a look-up table, or an ONNX model."""
