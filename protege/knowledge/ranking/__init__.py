"""The machinery under `knowledge.retrieval`.

`index`, `ordering`, `scores`, `trial` and `vectors` import numpy, so import them only when needed.
"""
