import subprocess
import sys

HEAVY = {"torch", "transformers", "sklearn", "numpy", "faiss", "onnxruntime", "boto3", "openai"}


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "stepsmith", "--help"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & HEAVY
