# For `--sdm conda`: the Python that MXNet needs. The engine's packages still come from the lock files beside this one.
channels: [conda-forge]
dependencies:
  - python=3.11
