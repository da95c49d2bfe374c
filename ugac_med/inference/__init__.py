"""One volume in; its translation, uncertainty and trust verdict out."""
