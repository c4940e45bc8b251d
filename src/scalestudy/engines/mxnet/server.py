"""A parameter server or its scheduler: `python -m scalestudy.engines.mxnet.server`, with the DMLC variables set."""

import importlib

if __name__ == "__main__":
    # Under these roles, importing MXNet serves until the workers have left, and then exits.
    importlib.import_module("mxnet")
