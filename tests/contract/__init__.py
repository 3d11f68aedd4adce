"""What every adapter must do, through its real SDK."""
