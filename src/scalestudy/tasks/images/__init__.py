"""Image classification: sources become RecordIO, and RecordIO becomes batches. `task.py` is the way in."""
