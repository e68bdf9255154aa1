import os

# Some tests and benchmarks load ONNX Runtime without the product, which switches this off itself.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
