"""The framework: a base class for tests of the locker."""

import unittest

from locker import Locker


class LockerCase(unittest.TestCase):
    def setUp(self) -> None:
        """Each test gets a new locker, which is empty and switched off."""
        self.locker = Locker()

    def assert_shows(self, text: str) -> None:
        """Verify what the display shows."""
        self.assertEqual(self.locker.display, text)
