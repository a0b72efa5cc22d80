"""Start, resume, status, tell, pause and cancel: the only wiring."""
