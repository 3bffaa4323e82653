"""Write a first suite for material that the user already has."""
