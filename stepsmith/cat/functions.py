"""The user's own Python functions, named as `python:MODULE:FUNCTION`."""

import importlib
import importlib.util
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

from stepsmith.errors import InputError
from stepsmith.files import digest


def is_function(spec: object) -> bool:
    return isinstance(spec, str) and spec.strip().lower().startswith("python:")


class Functions:
    """Imports from the settings file's folder, each module once."""

    def __init__(self, settings_file: Path) -> None:
        self._file = settings_file
        self._folder = settings_file.resolve().parent
        self._modules: dict[str, ModuleType] = {}

    def load(self, spec: str, role: str) -> Callable[[str], object]:
        where = f"{self._file}: {role} is {spec!r}"
        parts = [part.strip() for part in spec.split(":")]
        if not is_function(spec) or len(parts) != 3 or not all(parts):
            raise InputError(f"{where}; write it as python:MODULE:FUNCTION.")
        name = parts[1].removesuffix(".py")
        try:
            module = self._modules[name] = self._modules.get(name) or self._import(name)
        except (Exception, SystemExit) as error:
            missing = isinstance(error, ModuleNotFoundError) and error.name == name
            cure = f"Put {name}.py in {self._folder}." if missing else "Mend or install that."
            raise InputError(f"{where}, but importing it raised {error!r}. {cure}") from None
        function: object = getattr(module, parts[2], None)
        if not callable(function):
            raise InputError(f"{where}, but {name} has no function {parts[2]}. Check the name.")
        return function

    def _import(self, name: str) -> ModuleType:
        if str(self._folder) not in sys.path:
            sys.path.insert(0, str(self._folder))
        importlib.invalidate_caches()
        file = self._folder / f"{name}.py"
        # Under its own name, a file such as secrets.py would lose to a module that is loaded.
        spec = importlib.util.spec_from_file_location(f"_stepsmith_{digest(file)[:12]}", file)
        if not file.is_file() or spec is None or spec.loader is None:
            return importlib.import_module(name)
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module
