"""Run by path. Loads this folder under a name that no project uses."""

import importlib
import importlib.util
import sys
from pathlib import Path

if __name__ == "__main__":
    folder = Path(__file__).parent
    # As `python -m pytest` has it.
    sys.path[:] = [str(Path.cwd()), *(entry for entry in sys.path if Path(entry) != folder)]
    spec = importlib.util.spec_from_file_location("_stepsmith_child", folder / "__init__.py")
    assert spec
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    importlib.import_module(f"{spec.name}.main").main()
