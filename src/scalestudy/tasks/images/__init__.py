"""Sources become RecordIO, and RecordIO becomes batches."""
