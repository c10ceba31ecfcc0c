"""Training: settings resolved once, one jitted step over a mesh, and the loop around it."""
