"""Views of the journal: typed events in, text out."""
