"""A model of how well large cases would use 16 and 64 cores."""
