"""What people look at: the HTML page that compares runs."""
