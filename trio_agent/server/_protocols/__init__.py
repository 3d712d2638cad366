"""One module or package for each kind of caller, and the parts that they share."""
