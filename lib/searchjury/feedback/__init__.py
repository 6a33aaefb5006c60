"""What users' actions say about documents and engines."""
