"""The quality, speed and memory of the knowledge base's search."""
