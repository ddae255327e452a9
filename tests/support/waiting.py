import time


def until(condition, what="the condition", timeout=90):
    """Poll until `condition()` is truthy and return its value. `what` may be a function, called on failure."""
    deadline = time.monotonic() + timeout
    pause = 0.01
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"Timed out waiting for {what() if callable(what) else what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.2)
    return value
