"""Two threads against one, where they cannot have two processors to themselves."""
