"""Image files, and the volumes that a path holds."""
