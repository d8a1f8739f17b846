id: LOCK-2
title: Every parcel over the limit sets off the alarm
preconditions:
  - The locker is switched on
parameters:
  - {weight: 90}
  - {weight: 21}
steps:
  - action: Deposit a parcel of ${weight} kg with the code "7777"
    expected: The alarm is on
