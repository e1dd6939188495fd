"""`python reaper.py COMMAND...` runs a command and adopts the processes that it detaches, as `tini -s` does.

Otherwise they would pass to the machine's init, and their CPU and memory would be in nobody's count.
"""

import ctypes
import os
import sys

PR_SET_CHILD_SUBREAPER = 36

if ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
    sys.exit("cannot adopt processes")
command = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ)
while os.wait()[0] != command:
    pass
