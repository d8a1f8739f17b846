"""The brief: all that a new colleague would open before writing the test of one procedure."""
