"""Devices and compiled operators, and the eager calls that the functions make."""
