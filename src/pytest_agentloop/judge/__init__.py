"""What green means: one judge for every change, whoever wrote it."""
