"""Keeping secrets out of the stored files, and reading them back from the sources."""

from collections.abc import Iterator

from stepsmith.kb.store import Manifest
from stepsmith.masking import Masker


def masker_for(manifest: Manifest) -> Masker:
    def texts() -> Iterator[str]:
        from stepsmith.kb.symbols.paths import python_files, text_or_nothing

        named = [*(s.path for s in manifest.sources), *manifest.framework, *manifest.program]
        for file in dict.fromkeys(file for path in named for file in python_files(path)):
            # The passwords in a generated test come from its procedure, or from the other files.
            if "# stepsmith: {" not in (text := text_or_nothing(file)):
                yield text

    return Masker(texts)
