from lockerkit import LockerCase


class TestCollecting(LockerCase):
    def setUp(self):
        super().setUp()
        self.locker.press_power()
        self.locker.deposit(5, "2468")

    def test_the_right_code_opens_the_door(self):
        # 1. Enter the code "2468"
        self.locker.enter("2468")
        # 2. Verify that the door is open
        self.assertTrue(self.locker.door_open)

    def test_a_wrong_code_is_refused(self):
        # 1. Enter the code "1111"
        self.locker.enter("1111")
        # 2. Verify that the display shows "Wrong code"
        self.assert_shows("Wrong code")
