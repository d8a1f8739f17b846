from lockerkit import LockerCase


class TestDeposits(LockerCase):
    def test_a_parcel_is_stored(self):
        # 1. Switch the locker on
        self.locker.press_power()
        # 2. Deposit a parcel of 4 kg with the code "1234"
        self.locker.deposit(4, "1234")
        # 3. Verify that the display shows "Stored"
        self.assert_shows("Stored")
        # 4. Verify that the door is closed
        self.assertFalse(self.locker.door_open)

    def test_a_heavy_parcel_sets_off_the_alarm(self):
        # 1. Switch the locker on
        self.locker.press_power()
        # 2. Deposit a parcel of 35 kg with the code "1234"
        self.locker.deposit(35, "1234")
        # 3. Verify that the alarm is on
        self.assertTrue(self.locker.alarm)
