"""A policy in forms that work without Surefoot: a look-up table, an ONNX model, or plain Python."""
