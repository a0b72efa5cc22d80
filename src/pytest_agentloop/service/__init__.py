"""Start, resume, status, pause, cancel and decide: the only wiring."""
