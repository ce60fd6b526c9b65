"""Fitted models as C, ONNX, Python, JavaScript, MATLAB and Excel workbooks."""

from netwright.export.report import Report
from netwright.export.simulator import AccuracyLoss, Quantized
from netwright.export.writing import (
    flash_bytes,
    javascript_text,
    quantize,
    to_c,
    to_excel,
    to_fixed_c,
    to_javascript,
    to_matlab,
    to_onnx,
    to_python,
)

__all__ = [
    "AccuracyLoss",
    "Quantized",
    "Report",
    "flash_bytes",
    "javascript_text",
    "quantize",
    "to_c",
    "to_excel",
    "to_fixed_c",
    "to_javascript",
    "to_matlab",
    "to_onnx",
    "to_python",
]
