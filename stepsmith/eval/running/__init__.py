"""`eval --run`: write the team's held-out tests again from their English, and run them.

suite ─▶ tasks ─▶ writing ─▶ judge ─▶ recall ─▶ report, in the order that `job` calls them.
"""
