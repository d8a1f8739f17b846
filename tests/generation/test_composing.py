"""Steps that no known step answers, but one function of the framework does."""

import pytest

FRAMEWORK = '''
class Pump:
    def prime(self) -> None:
        """Prime the pump."""

    def set_speed(self, speed: int) -> None: ...

    def switch_heater(self, on: bool = True) -> None:
        """Switch the heater on or off."""

    def drain(self, tank: str) -> None:
        """Drain a tank into the pump."""

    def rest(self, seconds: int) -> None: ...

    def calibrate(self) -> bool: ...

    def is_dry(self) -> bool: ...
'''


@pytest.fixture
def draft(project):
    project.write("rig.py", FRAMEWORK)
    project.write(
        "conftest.py",
        """
        import pytest
        from rig import Pump

        @pytest.fixture
        def pump() -> Pump:
            return Pump()
        """,
    )
    project.build("--framework", "rig.py")
    return lambda text: project.generate([text])[0]


@pytest.mark.parametrize(
    ("text", "code"),
    [("Prime", "pump.prime()"), ("Set the pump speed to 40", "pump.set_speed(40)")],
)
def test_a_call_that_accounts_for_every_word_runs(project, draft, text, code):
    step = draft(text)
    assert (step["status"], step["code"]) == ("adapted", code)
    assert project.pytest().returncode == 0


@pytest.mark.parametrize(
    "text",
    [
        "Do not prime the pump",
        "Prime the pumps",
        "Prime the spare pump",
        "Switch the heater off",
        'Drain into "waste"',
        "Rest 5 minutes",
        'Set the speed to "fast"',
        "Calibrate the pump",
    ],
)
def test_a_call_that_could_mean_something_else_is_unresolved(draft, text):
    assert draft(text)["status"] == "unresolved"


def test_a_verification_is_only_ever_a_draft(draft):
    step = draft("Verify that the pump is dry")
    assert (step["status"], step["code"]) == ("unresolved", "assert pump.is_dry()")
