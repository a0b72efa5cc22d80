"""Journal, steps, gates and branches. Knows no pytest, git or model."""
