"""Reading what users write: files, settings and references to their code."""
