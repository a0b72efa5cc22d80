"""Views of the journal: events in, text out."""
