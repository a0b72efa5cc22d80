"""Each guard takes an inquiry, and returns a verdict that says whether it passed, failed or could not tell."""
