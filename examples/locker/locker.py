"""The program under test: a parcel locker with one compartment and a keypad."""

HEAVIEST_KG = 20
TRIES = 3


class Locker:
    def __init__(self) -> None:
        self.powered = False
        self.door_open = False
        self.display = ""
        self.alarm = False
        self._code = ""
        self._wrong_codes = 0

    def press_power(self) -> None:
        """The one button switches the locker on, and off again."""
        self.powered = not self.powered
        self.display = "Ready" if self.powered else ""

    def deposit(self, kilograms: int, code: str) -> None:
        if not self.powered:
            return
        if kilograms > HEAVIEST_KG:
            # The alarm stays on until a technician resets the locker.
            self.display, self.alarm = "Too heavy", True
        else:
            self.display, self._code = "Stored", code

    def enter(self, code: str) -> None:
        if not self.powered:
            return
        if self._wrong_codes >= TRIES:
            self.display = "Blocked"
        elif self._code and code == self._code:
            self.display, self.door_open, self._code = "Take your parcel", True, ""
        else:
            self.display = "Wrong code"
            self._wrong_codes += 1
