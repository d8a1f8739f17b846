"""A small suite in which the code of every step holds a number that stands nowhere else."""

import hashlib
import json
import re

FRAMEWORK = '''\
from contextlib import contextmanager


@contextmanager
def step(text):
    yield


class Rig:
    def open_valve(self, name, tag):
        """Open a valve."""

    def close_valve(self, name, tag):
        """Close a valve."""

    def pressure(self, tag):
        """Read the pressure."""

    def drain(self, tag):
        """Let the water out."""

    def calibrate(self):
        """Calibrate the gauge."""

    def _reset(self):
        pass


def connect(tag) -> Rig:
    return Rig()
'''

TEST = """\
from rig import connect, step


def drained(rig):
    with step("Drain the {name} tank"):
        rig.drain({tag}0)


def test_{name}():
    with step("Connect to the rig"):
        rig = connect({tag}1)
    with step("Cycle the {name} valve"):
        with step("Open the {name} valve"):
            rig.open_valve("{name}", {tag}2)
        with step("Close the {name} valve"), step("Shut off the {name} line"):
            rig.close_valve("{name}", {tag}3)
    with step("Verify that the pressure is low"):
        assert rig.pressure({tag}4) < 5
    with step("Empty the system"):
        drained(rig)
        rig.drain({tag}5)
    with step("Wait for the pump"):
        rig.pressure(0)
"""

NAMES = "inlet outlet bypass relief supply vent purge feed steam brine coolant fuel".split()


def write_suite(folder, names=NAMES):
    folder.mkdir(exist_ok=True)
    (folder / "rig.py").write_text(FRAMEWORK)
    for number, name in enumerate(names):
        (folder / f"test_{name}.py").write_text(TEST.format(name=name, tag=77100 + number))
    return folder


def is_held_out(file):
    return int(hashlib.sha256(file.encode()).hexdigest(), 16) % 5 == 0


def tags(text):
    return set(re.findall(r"77\d{4}", text))


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def prompts_in(folder):
    """Each open request of a batch, by its id."""
    return {
        request["custom_id"]: "\n".join(m["content"] for m in request["body"]["messages"])
        for request in read_lines(folder / "requests.jsonl")
    }


def answer(folder, code, fenced=True):
    text = f"```python\n{code}\n```" if fenced else code
    choice = {"message": {"content": text}, "finish_reason": "stop"}
    response = {"status_code": 200, "body": {"choices": [choice]}}
    replies = [{"custom_id": key, "response": response} for key in prompts_in(folder)]
    write_lines(folder / "responses.jsonl", replies)
