"""The learned probes: DINOv2's tokens, from an int8 ONNX graph that is built on first use."""
