"""A hot loop under a known caller, and then a sleep."""

import os
import time


def hot():
    end, value = time.process_time() + 1, 1
    while time.process_time() < end:
        for _ in range(10000):
            value = (value * 1103515245 + 12345) % 2147483648


def caller():
    hot()


def sleeper():
    time.sleep(0.3)


caller()
sleeper()
print(os.getpid())
