"""What green means."""
