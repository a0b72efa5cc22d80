"""What runs inside pytest, in a sandbox. It imports nothing of the supervisor."""
