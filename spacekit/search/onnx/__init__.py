"""Local models in ONNX form."""

from spacekit.search.onnx.embedder import OnnxEmbedder

__all__ = ["OnnxEmbedder"]
