"""What happens during sampling."""
