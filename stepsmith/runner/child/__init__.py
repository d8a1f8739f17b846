"""The code that runs under the project's interpreter.

Stepsmith may not be installed there, so these modules import only each other, the standard library
and pytest, and keep to Python 3.9.
"""
