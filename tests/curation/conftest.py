from tests.eval.conftest import built, kb

__all__ = ["built", "kb"]
