"""Image and text encoders, described as data and run as int8 ONNX graphs built on first use.

`models` lists the encoders and `runtime` runs them; the rest of nearpix needs no other module.
To add an encoder, give it a row in `models` and measure its ranges with `calibration`.
"""
