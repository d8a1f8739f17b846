"""A lazy view of a source tree that parses and never imports."""

from stepsmith.kb.symbols.module import Module, Symbol, read_module
from stepsmith.kb.symbols.paths import python_files
from stepsmith.kb.symbols.tree import SourceTree, public_api

__all__ = ["Module", "SourceTree", "Symbol", "public_api", "python_files", "read_module"]
