"""What tracing costs the traced, the bystanders and the host."""
