"""Children of every kind, and events at the very end."""

import atexit
import multiprocessing
import os
import sys
import warnings

# Python 3.12 warns of each fork in a process that has a thread.
warnings.simplefilter("ignore", DeprecationWarning)


def work(command, job=None):
    import cmdstat

    with cmdstat.tags(job=job), cmdstat.timed(command):
        pass


if __name__ == "__main__":
    # Registered before the package is imported, and so run after any `atexit` function of that.
    atexit.register(work, "at exit")
    work("before the forks")
    for method in ("fork", "forkserver", "spawn"):
        child = multiprocessing.get_context(method).Process(target=work, args=("child", method))
        child.start()
        child.join()
        assert child.exitcode == 0
    if os.fork() == 0:
        work("child", "os.fork")
        sys.modules["cmdstat"].close()
        os._exit(0)
    os.wait()
    sys.modules["cmdstat"].close()
    work("after close")
