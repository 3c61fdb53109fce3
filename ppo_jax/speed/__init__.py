"""Each speed trick, behind one function that computes what the plain form would."""
