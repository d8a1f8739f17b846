"""Stepsmith turns test steps written in English into tests in a team's own framework."""
