"""Finding, downloading, converting and checking model files."""
