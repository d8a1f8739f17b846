"""The parts of bench_speed.py. Each yields the lines of its result."""
