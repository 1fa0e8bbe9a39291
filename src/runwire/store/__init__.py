"""Where logs, records, due work and blobs are kept."""
