"""Time faults run, mutmut and cosmic-ray on one package, back to back, each with one worker.

python scripts/bench_faults_peers.py PROJECT src/PACKAGE --env ENV

ENV is a virtual environment with pytest, mutmut and cosmic-ray.
"""

import argparse
import json
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def timed(command, folder):
    """Its output, and the seconds of wall and CPU time of all its processes."""
    before, started = os.times(), time.monotonic()
    environment = {**os.environ, "PYTHONPATH": "src"}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout, time.monotonic() - started, sum(os.times()[2:4]) - sum(before[2:4])


def stepsmith(copy, arguments):
    command = [sys.executable, "-m", "stepsmith", "faults", "run", "--source", arguments.source]
    command += ["--tests", "tests", "--python", arguments.env, "--jobs", "1", "--json"]
    output, wall, cpu = timed(command, copy)
    return json.loads(output)["tried"], wall, cpu


def mutmut(copy, arguments):
    extra = "".join(f"\n    {argument}" for argument in arguments.pytest_arg)
    with (copy / "setup.cfg").open("a") as settings:
        settings.write(f"\n[mutmut]\nsource_paths={arguments.source}\n")
        settings.write(f"pytest_add_cli_args_test_selection=tests\npytest_add_cli_args={extra}\n")
    _, wall, cpu = timed([arguments.env / "bin/mutmut", "run", "--max-children", "1"], copy)
    results = (json.loads(path.read_text()) for path in copy.glob("mutants/**/*.meta"))
    codes = [code for result in results for code in result["exit_code_by_key"].values()]
    return sum(code not in (None, 33) for code in codes), wall, cpu  # 33: no test reaches it.


def cosmic_ray(copy, arguments):
    """A random sample of its mutants: each costs a whole run of pytest, whatever their number."""
    test = " ".join([f"{arguments.env}/bin/python -m pytest -x -q tests", *arguments.pytest_arg])
    (copy / "cr.toml").write_text(
        f'[cosmic-ray]\nmodule-path = "{arguments.source}"\ntimeout = 10.0\nexcluded-modules = []\n'
        f'test-command = "{test}"\n[cosmic-ray.distributor]\nname = "local"\n'
    )
    program = arguments.env / "bin/cosmic-ray"
    timed([program, "init", "cr.toml", "cr.sqlite"], copy)
    timed(test.split(), copy)  # Leaves it the bytecode that a user would have.
    with sqlite3.connect(copy / "cr.sqlite") as database:
        jobs = database.execute("select job_id from work_items order by rowid").fetchall()
        dropped = random.Random(0).sample(jobs, len(jobs) - arguments.sample)
        for table in ("mutation_specs", "work_items"):
            database.executemany(f"delete from {table} where job_id = ?", dropped)
    _, wall, cpu = timed([program, "exec", "cr.toml", "cr.sqlite"], copy)
    return database.execute("select count(*) from work_results").fetchone()[0], wall, cpu


def main():
    tools = {tool.__name__: tool for tool in (stepsmith, mutmut, cosmic_ray)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path)
    parser.add_argument("source")
    parser.add_argument("--env", type=lambda text: Path(text).absolute(), required=True)
    parser.add_argument("--pytest-arg", action="append", default=[], help="For the peers.")
    parser.add_argument("--sample", type=int, default=50, help="Of cosmic-ray's mutants.")
    parser.add_argument("--tools", nargs="+", choices=tools, default=list(tools))
    arguments = parser.parse_args()
    print("tool | mutants run | wall s | CPU s | wall ms each | CPU ms each")
    for name in arguments.tools:
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(shutil.copytree(arguments.project, Path(folder, "copy")))
            count, wall, cpu = tools[name](copy, arguments)
        figures = (wall, cpu, 1000 * wall / count, 1000 * cpu / count)
        print(name, count, *(f"{figure:.0f}" for figure in figures), sep=" | ", flush=True)


if __name__ == "__main__":
    main()
