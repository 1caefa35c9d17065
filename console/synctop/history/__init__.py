"""What screens read: readings and diagnoses by time, spilled to disposable files."""
