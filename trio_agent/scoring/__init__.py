"""Measures hearing and turn taking on labelled recordings, for `trio-agent score`."""
