"""What the numbers mean. Every function here is pure."""
