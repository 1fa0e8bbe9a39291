"""A typed client that resumes by itself."""
